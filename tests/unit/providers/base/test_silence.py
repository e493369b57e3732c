from monkey.providers.base.silence import Silence


def counted(*failures):
    silence = Silence()
    for now, witnesses, refused in failures:
        silence.on_failure(now, witnesses, refused=refused)
    return silence.seconds


def test_it_counts_from_the_first_failure_to_the_last_word_of_a_witness():
    assert counted((10, [(0, 9)], False), (20, [(0, 18)], False), (30, [(0, 29)], False)) == 19


def test_it_does_not_count_with_no_witness_or_one_that_is_silent_too():
    assert counted((10, [], False), (500, [], False)) == 0
    assert counted((10, [(0, 9)], False), (500, [(0, 9)], False)) == 0


def test_a_witness_that_has_just_come_back_vouches_only_for_what_follows():
    assert counted((10, [], False), (500, [(499, 500)], False), (510, [(499, 508)], False)) == 8


def test_time_spent_refused_does_not_count():
    assert counted((10, [(0, 10)], True), (500, [(0, 500)], False), (505, [(0, 505)], False)) == 5
