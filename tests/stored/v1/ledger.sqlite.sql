BEGIN TRANSACTION;
CREATE TABLE truemeter_attempts (
	attempt_id TEXT NOT NULL, 
	task_id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	period TEXT NOT NULL, 
	state TEXT NOT NULL, 
	application TEXT, 
	occurred_at DATETIME NOT NULL, 
	due_at DATETIME, 
	spent TEXT NOT NULL, 
	reserved TEXT NOT NULL, 
	PRIMARY KEY (attempt_id)
);
INSERT INTO "truemeter_attempts" VALUES('a1','t1','acme','2026-12-01','settled','chat','2026-12-01 12:00:00.000000',NULL,'0.022574','0');
INSERT INTO "truemeter_attempts" VALUES('a2','t1','acme','2026-12-01','released','chat','2026-12-01 12:00:00.000000',NULL,'0','0');
INSERT INTO "truemeter_attempts" VALUES('a3','t1','acme','2026-12-01','resolved','chat','2026-12-01 12:00:00.000000',NULL,'0.5','0');
INSERT INTO "truemeter_attempts" VALUES('a4','t1','acme','2026-12-01','provisional','chat','2026-12-01 12:00:00.000000','2026-12-01 13:00:00.000000','0','1');
CREATE TABLE truemeter_balances (
	tenant TEXT NOT NULL, 
	period TEXT NOT NULL, 
	spent TEXT NOT NULL, 
	reserved TEXT NOT NULL, 
	PRIMARY KEY (tenant, period)
);
INSERT INTO "truemeter_balances" VALUES('acme','all','0.522574','1');
INSERT INTO "truemeter_balances" VALUES('acme','2026-12','0.522574','1');
INSERT INTO "truemeter_balances" VALUES('acme','2026-12-01','0.522574','1');
CREATE TABLE truemeter_budgets (
	tenant TEXT NOT NULL, 
	cap TEXT, 
	period TEXT NOT NULL, 
	PRIMARY KEY (tenant)
);
INSERT INTO "truemeter_budgets" VALUES('acme','10','all');
CREATE TABLE truemeter_events (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	attempt_id TEXT, 
	task_id TEXT, 
	request_id TEXT, 
	application TEXT, 
	period TEXT, 
	spent TEXT NOT NULL, 
	reserved TEXT NOT NULL, 
	details TEXT NOT NULL, 
	usage TEXT, 
	bill TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "truemeter_events" VALUES(1,'budget','acme','2026-12-01 12:00:00.000000',NULL,NULL,NULL,NULL,NULL,'0','0','{"budget": "10", "period": "all"}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(2,'reserve','acme','2026-12-01 12:00:00.000000','a1','t1',NULL,'chat','2026-12-01','0','1','{"amount": "1", "provider": null, "model": null}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(3,'reserve','acme','2026-12-01 12:00:00.000000','a2','t1',NULL,'chat','2026-12-01','0','1','{"amount": "1", "provider": null, "model": null}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(4,'reserve','acme','2026-12-01 12:00:00.000000','a3','t1',NULL,'chat','2026-12-01','0','1','{"amount": "1", "provider": null, "model": null}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(5,'reserve','acme','2026-12-01 12:00:00.000000','a4','t1',NULL,'chat','2026-12-01','0','1','{"amount": "1", "provider": null, "model": null}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(6,'settle','acme','2026-12-01 12:00:00.000000','a1','t1','msg_1','chat','2026-12-01','0.022574','-1','{"total": "0.022574", "low": "0.022574", "high": "0.022574", "usage_digest": "25e682a986ee1a41663c2dc6268f183b"}','{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":1600,"reported_output_tokens":60,"cache_read_tokens":400,"cache_write_tokens":200,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{"5m":0,"1h":200},"modalities":{},"schema_version":1,"provider":"anthropic","api":"anthropic.messages","model":"claude-haiku-4-5","response_id":"msg_1","created_at":"2026-12-01T12:00:00Z","service_tier":"standard","speed":null,"region":"us","status":"complete","units":{"web_search":2},"parts":[{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":1000,"reported_output_tokens":10,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{},"modalities":{},"kind":"compaction","model":"claude-haiku-4-5","billed":true,"units":{},"billable":null,"total_input_tokens":1000,"fresh_input_tokens":1000,"total_output_tokens":10},{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":600,"reported_output_tokens":50,"cache_read_tokens":400,"cache_write_tokens":200,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{"5m":0,"1h":200},"modalities":{},"kind":"message","model":"claude-haiku-4-5","billed":true,"units":{},"billable":null,"total_input_tokens":1200,"fresh_input_tokens":600,"total_output_tokens":50}],"billable":null,"reported_cost":null,"raw":{"input_tokens":600,"output_tokens":50,"cache_read_input_tokens":400,"cache_creation_input_tokens":200,"cache_creation":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":200},"inference_geo":"us","service_tier":"standard","server_tool_use":{"web_search_requests":2},"iterations":[{"type":"compaction","input_tokens":1000,"output_tokens":10},{"type":"message","input_tokens":600,"output_tokens":50,"cache_read_input_tokens":400,"cache_creation_input_tokens":200,"cache_creation":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":200}}],"future_tokens":7},"findings":[{"code":"unknown-field","severity":"note","message":"no adapter knows future_tokens=7; it is in raw, and not counted"}],"total_input_tokens":2200,"fresh_input_tokens":1600,"total_output_tokens":60,"needs_review":false}','{"schema_version":1,"total":"0.022574","low":"0.022574","high":"0.022574","currency":"USD","lines":[{"meter":"input","model":"claude-haiku-4-5","quantity":1000,"rate":"1.1","basis":"cache-not-reported","amount":"0.0011"},{"meter":"output","model":"claude-haiku-4-5","quantity":10,"rate":"5.5","basis":"catalog, us x1.1","amount":"0.000055"},{"meter":"input","model":"claude-haiku-4-5","quantity":600,"rate":"1.1","basis":"catalog, us x1.1","amount":"0.00066"},{"meter":"cache_read","model":"claude-haiku-4-5","quantity":400,"rate":"0.11","basis":"catalog, us x1.1","amount":"0.000044"},{"meter":"cache_write.1h","model":"claude-haiku-4-5","quantity":200,"rate":"2.2","basis":"catalog, us x1.1","amount":"0.00044"},{"meter":"output","model":"claude-haiku-4-5","quantity":50,"rate":"5.5","basis":"catalog, us x1.1","amount":"0.000275"},{"meter":"units.web_search","model":"claude-haiku-4-5","quantity":2,"rate":"0.01","basis":"catalog","amount":"0.02"}],"cache_savings":"0.000176","rates":{"schema_version":1,"cards":[{"input":"1","output":"5","cache_read":"0.1","cache_write":"1.25","cache_write_by_ttl":{"1h":"2"},"model":"claude-haiku-4-5","currency":"USD","source":"genai-prices, with truemeter''s supplement","version":"0.4.2+2026-12-31","cache_write_billing":"replacement","cache_write_ttls":["5m"],"regions":{"us":"1.1"},"units":{"web_search":"0.01"}}],"catalog":false,"reported_cost":false},"findings":[{"code":"unknown-field","severity":"note","message":"no adapter knows future_tokens=7; it is in raw, and not counted"}],"needs_review":false}');
INSERT INTO "truemeter_events" VALUES(7,'release','acme','2026-12-01 12:00:00.000000','a2','t1',NULL,'chat','2026-12-01','0','-1','{"reason": null}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(8,'resolve','acme','2026-12-01 12:00:00.000000','a3','t1',NULL,'chat','2026-12-01','0.5','-1','{"amount": "0.5", "reason": "the invoice"}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(9,'provisional','acme','2026-12-01 12:00:00.000000','a4','t1',NULL,'chat','2026-12-01','0','0','{"total": null, "low": "0", "high": null, "usage_digest": "92845411a5f7261af7688baa6e5a97cc"}','{"cache_convention":"additive","reasoning_convention":"included","reported_input_tokens":null,"reported_output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"reasoning_tokens":null,"tool_input_tokens":null,"cache_write_by_ttl":{},"modalities":{},"schema_version":1,"provider":"anthropic","api":"anthropic.messages","model":null,"response_id":null,"created_at":null,"service_tier":null,"speed":null,"region":null,"status":"missing","units":{},"parts":[],"billable":null,"reported_cost":null,"raw":{},"findings":[{"code":"usage-missing","severity":"review","message":"the response has no usage"}],"total_input_tokens":null,"fresh_input_tokens":null,"total_output_tokens":null,"needs_review":true}','{"schema_version":1,"total":null,"low":"0","high":null,"currency":"USD","lines":[],"cache_savings":null,"rates":{"schema_version":1,"catalog":false,"reported_cost":false},"findings":[{"code":"usage-missing","severity":"review","message":"the response has no usage"},{"code":"not-in-catalog","severity":"review","message":"the record names no model: give normalize the model. Pass a card: price(usage, RateCard(input=..., output=...)), or --rates FILE"}],"needs_review":true}');
INSERT INTO "truemeter_events" VALUES(10,'adjust','acme','2026-12-01 12:00:00.000000','a1','t1',NULL,'chat','2026-12-01','-0.01','0','{"reason": "goodwill", "requested_by": "support", "approved_by": "finance", "evidence": "ticket 7", "amount": "-0.01", "adjustment_id": "a1#33190ef63a99"}',NULL,NULL);
INSERT INTO "truemeter_events" VALUES(11,'reverse','acme','2026-12-01 12:00:00.000000','a1','t1',NULL,'chat','2026-12-01','0.01','0','{"reason": "goodwill", "requested_by": "support", "approved_by": "finance", "adjustment_id": "a1#33190ef63a99"}',NULL,NULL);
CREATE TABLE truemeter_settings (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "truemeter_settings" VALUES('currency','USD');
CREATE TABLE truemeter_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT truemeter_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "truemeter_version" VALUES('0001');
CREATE INDEX ix_truemeter_events_attempt_id ON truemeter_events (attempt_id);
CREATE INDEX ix_truemeter_attempts_occurred_at ON truemeter_attempts (occurred_at);
CREATE INDEX ix_truemeter_attempts_due_at ON truemeter_attempts (due_at);
CREATE INDEX ix_truemeter_attempts_task_id ON truemeter_attempts (task_id);
CREATE TRIGGER truemeter_events_update BEFORE UPDATE ON truemeter_events  BEGIN SELECT RAISE(ABORT, 'ledger events are append-only'); END;
CREATE TRIGGER truemeter_events_delete BEFORE DELETE ON truemeter_events  BEGIN SELECT RAISE(ABORT, 'ledger events are append-only'); END;
CREATE TRIGGER truemeter_events_insert BEFORE INSERT ON truemeter_events WHEN EXISTS (SELECT 1 FROM truemeter_events WHERE id = NEW.id) BEGIN SELECT RAISE(ABORT, 'ledger events are append-only'); END;
COMMIT;
