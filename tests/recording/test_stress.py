from tests.stress import stress


def test_kills_at_random_moments_leave_honest_profiles(tmp_path):
    outcomes = stress(kills=15, seed=0, folder=tmp_path)

    assert outcomes["complete"] >= 1
    assert any(outcome.startswith("incomplete") for outcome in outcomes)
