def test_an_offline_miss_exits_3_though_the_gate_would_pass(cli, fake):
    words = "calibrate", "--set", "probes", "--model", "m", "--base-url", fake.url
    gate = "--offline", "--fail-under", 0
    assert cli(*words, "--limit", 20).code == 0
    assert cli(*words, "--limit", 20, *gate).code == 0
    ran = cli(*words, "--limit", 22, *gate)
    assert (ran.code, "cache merge" in ran.err) == (3, True)
