from truemeter_acme import adapter

from truemeter.testing import check_adapter


def test_it_conforms():
    check_adapter(adapter)
