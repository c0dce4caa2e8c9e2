CREATE FUNCTION public.truemeter_refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE EXCEPTION 'ledger events are append-only'; END $$;
CREATE TABLE public.truemeter_attempts (
    attempt_id text NOT NULL,
    task_id text NOT NULL,
    tenant text NOT NULL,
    period text NOT NULL,
    state text NOT NULL,
    application text,
    occurred_at timestamp without time zone NOT NULL,
    due_at timestamp without time zone,
    spent numeric NOT NULL,
    reserved numeric NOT NULL
);
CREATE TABLE public.truemeter_balances (
    tenant text NOT NULL,
    period text NOT NULL,
    spent numeric NOT NULL,
    reserved numeric NOT NULL
);
CREATE TABLE public.truemeter_budgets (
    tenant text NOT NULL,
    cap numeric,
    period text NOT NULL
);
CREATE TABLE public.truemeter_events (
    id bigint NOT NULL,
    kind text NOT NULL,
    tenant text NOT NULL,
    at timestamp without time zone NOT NULL,
    attempt_id text,
    task_id text,
    request_id text,
    application text,
    period text,
    spent numeric NOT NULL,
    reserved numeric NOT NULL,
    details text NOT NULL,
    usage text,
    bill text
);
CREATE SEQUENCE public.truemeter_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.truemeter_events_id_seq OWNED BY public.truemeter_events.id;
CREATE TABLE public.truemeter_settings (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.truemeter_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.truemeter_events ALTER COLUMN id SET DEFAULT nextval('public.truemeter_events_id_seq'::regclass);
INSERT INTO public.truemeter_attempts VALUES ('a2', 't1', 'acme', '2026-12-01', 'released', 'chat', '2026-12-01 12:00:00', NULL, 0, 0);
INSERT INTO public.truemeter_attempts VALUES ('a3', 't1', 'acme', '2026-12-01', 'resolved', 'chat', '2026-12-01 12:00:00', NULL, 0.5, 0);
INSERT INTO public.truemeter_attempts VALUES ('a4', 't1', 'acme', '2026-12-01', 'provisional', 'chat', '2026-12-01 12:00:00', '2026-12-01 13:00:00', 0, 1);
INSERT INTO public.truemeter_attempts VALUES ('a1', 't1', 'acme', '2026-12-01', 'settled', 'chat', '2026-12-01 12:00:00', NULL, 0.022574, 0);
INSERT INTO public.truemeter_balances VALUES ('acme', 'all', 0.522574, 1);
INSERT INTO public.truemeter_balances VALUES ('acme', '2026-12', 0.522574, 1);
INSERT INTO public.truemeter_balances VALUES ('acme', '2026-12-01', 0.522574, 1);
INSERT INTO public.truemeter_budgets VALUES ('acme', 10, 'all');
INSERT INTO public.truemeter_events VALUES (1, 'budget', 'acme', '2026-12-01 12:00:00', NULL, NULL, NULL, NULL, NULL, 0, 0, '{"budget": "10", "period": "all"}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (2, 'reserve', 'acme', '2026-12-01 12:00:00', 'a1', 't1', NULL, 'chat', '2026-12-01', 0, 1, '{"amount": "1", "provider": null, "model": null}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (3, 'reserve', 'acme', '2026-12-01 12:00:00', 'a2', 't1', NULL, 'chat', '2026-12-01', 0, 1, '{"amount": "1", "provider": null, "model": null}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (4, 'reserve', 'acme', '2026-12-01 12:00:00', 'a3', 't1', NULL, 'chat', '2026-12-01', 0, 1, '{"amount": "1", "provider": null, "model": null}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (5, 'reserve', 'acme', '2026-12-01 12:00:00', 'a4', 't1', NULL, 'chat', '2026-12-01', 0, 1, '{"amount": "1", "provider": null, "model": null}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (6, 'settle', 'acme', '2026-12-01 12:00:00', 'a1', 't1', 'msg_1', 'chat', '2026-12-01', 0.022574, -1, '{"total": "0.022574", "low": "0.022574", "high": "0.022574", "usage_digest": "25e682a986ee1a41663c2dc6268f183b"}', '{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":1600,"reported_output_tokens":60,"cache_read_tokens":400,"cache_write_tokens":200,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{"5m":0,"1h":200},"modalities":{},"schema_version":1,"provider":"anthropic","api":"anthropic.messages","model":"claude-haiku-4-5","response_id":"msg_1","created_at":"2026-12-01T12:00:00Z","service_tier":"standard","speed":null,"region":"us","status":"complete","units":{"web_search":2},"parts":[{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":1000,"reported_output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{},"modalities":{},"kind":"compaction","model":"claude-haiku-4-5","billed":true,"units":{},"billable":null,"total_input_tokens":1000,"fresh_input_tokens":1000,"total_output_tokens":10},{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":600,"reported_output_tokens":50,"cache_read_tokens":400,"cache_write_tokens":200,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{"5m":0,"1h":200},"modalities":{},"kind":"message","model":"claude-haiku-4-5","billed":true,"units":{},"billable":null,"total_input_tokens":1200,"fresh_input_tokens":600,"total_output_tokens":50}],"billable":null,"reported_cost":null,"raw":{"input_tokens":600,"output_tokens":50,"cache_read_input_tokens":400,"cache_creation_input_tokens":200,"cache_creation":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":200},"inference_geo":"us","service_tier":"standard","server_tool_use":{"web_search_requests":2},"iterations":[{"type":"compaction","input_tokens":1000,"output_tokens":10},{"type":"message","input_tokens":600,"output_tokens":50,"cache_read_input_tokens":400,"cache_creation_input_tokens":200,"cache_creation":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":200}}],"future_tokens":7},"findings":[{"code":"unknown-field","severity":"note","message":"no adapter knows future_tokens=7; it is in raw, and not counted"}],"total_input_tokens":2200,"fresh_input_tokens":1600,"total_output_tokens":60,"needs_review":false}', '{"schema_version":1,"total":"0.022574","low":"0.022574","high":"0.022574","currency":"USD","lines":[{"meter":"input","model":"claude-haiku-4-5","quantity":1000,"rate":"1.1","basis":"cache-not-reported","amount":"0.0011"},{"meter":"output","model":"claude-haiku-4-5","quantity":10,"rate":"5.5","basis":"catalog, us x1.1","amount":"0.000055"},{"meter":"input","model":"claude-haiku-4-5","quantity":600,"rate":"1.1","basis":"catalog, us x1.1","amount":"0.00066"},{"meter":"cache_read","model":"claude-haiku-4-5","quantity":400,"rate":"0.11","basis":"catalog, us x1.1","amount":"0.000044"},{"meter":"cache_write.1h","model":"claude-haiku-4-5","quantity":200,"rate":"2.2","basis":"catalog, us x1.1","amount":"0.00044"},{"meter":"output","model":"claude-haiku-4-5","quantity":50,"rate":"5.5","basis":"catalog, us x1.1","amount":"0.000275"},{"meter":"units.web_search","model":"claude-haiku-4-5","quantity":2,"rate":"0.01","basis":"catalog","amount":"0.02"}],"cache_savings":"0.000176","rates":{"schema_version":1,"cards":[{"input":"1","output":"5","cache_read":"0.1","cache_write":"1.25","cache_write_by_ttl":{"1h":"2"},"model":"claude-haiku-4-5","currency":"USD","source":"genai-prices, with truemeter''s supplement","version":"0.4.2+2026-12-31","cache_write_billing":"replacement","cache_write_ttls":["5m"],"regions":{"us":"1.1"},"units":{"web_search":"0.01"}}],"catalog":false,"reported_cost":false},"findings":[{"code":"unknown-field","severity":"note","message":"no adapter knows future_tokens=7; it is in raw, and not counted"}],"needs_review":false}');
INSERT INTO public.truemeter_events VALUES (7, 'release', 'acme', '2026-12-01 12:00:00', 'a2', 't1', NULL, 'chat', '2026-12-01', 0, -1, '{"reason": null}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (8, 'resolve', 'acme', '2026-12-01 12:00:00', 'a3', 't1', NULL, 'chat', '2026-12-01', 0.5, -1, '{"amount": "0.5", "reason": "the invoice"}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (9, 'provisional', 'acme', '2026-12-01 12:00:00', 'a4', 't1', NULL, 'chat', '2026-12-01', 0, 0, '{"total": null, "low": "0", "high": null, "usage_digest": "92845411a5f7261af7688baa6e5a97cc"}', '{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":null,"reported_output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{},"modalities":{},"schema_version":1,"provider":"anthropic","api":"anthropic.messages","model":null,"response_id":null,"created_at":null,"service_tier":null,"speed":null,"region":null,"status":"missing","units":{},"parts":[],"billable":null,"reported_cost":null,"raw":{},"findings":[{"code":"usage-missing","severity":"review","message":"the response has no usage"}],"total_input_tokens":null,"fresh_input_tokens":null,"total_output_tokens":null,"needs_review":true}', '{"schema_version":1,"total":null,"low":"0","high":null,"currency":"USD","lines":[],"cache_savings":null,"rates":{"schema_version":1,"catalog":false,"reported_cost":false},"findings":[{"code":"usage-missing","severity":"review","message":"the response has no usage"},{"code":"not-in-catalog","severity":"review","message":"the record names no model: give normalize the model. Pass a card: price(usage, RateCard(input=..., output=...)), or --rates FILE"}],"needs_review":true}');
INSERT INTO public.truemeter_events VALUES (10, 'adjust', 'acme', '2026-12-01 12:00:00', 'a1', 't1', NULL, 'chat', '2026-12-01', -0.010000, 0, '{"reason": "goodwill", "requested_by": "support", "approved_by": "finance", "evidence": "ticket 7", "amount": "-0.01", "adjustment_id": "a1#33190ef63a99"}', NULL, NULL);
INSERT INTO public.truemeter_events VALUES (11, 'reverse', 'acme', '2026-12-01 12:00:00', 'a1', 't1', NULL, 'chat', '2026-12-01', 0.010000, 0, '{"reason": "goodwill", "requested_by": "support", "approved_by": "finance", "adjustment_id": "a1#33190ef63a99"}', NULL, NULL);
INSERT INTO public.truemeter_settings VALUES ('currency', 'USD');
INSERT INTO public.truemeter_version VALUES ('0001');
SELECT pg_catalog.setval('public.truemeter_events_id_seq', 11, true);
ALTER TABLE ONLY public.truemeter_attempts
    ADD CONSTRAINT truemeter_attempts_pkey PRIMARY KEY (attempt_id);
ALTER TABLE ONLY public.truemeter_balances
    ADD CONSTRAINT truemeter_balances_pkey PRIMARY KEY (tenant, period);
ALTER TABLE ONLY public.truemeter_budgets
    ADD CONSTRAINT truemeter_budgets_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY public.truemeter_events
    ADD CONSTRAINT truemeter_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.truemeter_settings
    ADD CONSTRAINT truemeter_settings_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.truemeter_version
    ADD CONSTRAINT truemeter_version_pkc PRIMARY KEY (version_num);
CREATE INDEX ix_truemeter_attempts_due_at ON public.truemeter_attempts USING btree (due_at);
CREATE INDEX ix_truemeter_attempts_occurred_at ON public.truemeter_attempts USING btree (occurred_at);
CREATE INDEX ix_truemeter_attempts_task_id ON public.truemeter_attempts USING btree (task_id);
CREATE INDEX ix_truemeter_events_attempt_id ON public.truemeter_events USING btree (attempt_id);
CREATE TRIGGER truemeter_events_append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.truemeter_events FOR EACH STATEMENT EXECUTE FUNCTION public.truemeter_refuse();
