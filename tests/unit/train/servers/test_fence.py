from monkey.train.servers.fence import Fence, View

FIRST = View(((0, "a"), (1, "b"), (2, "c")))
SECOND = View(((1, "b"), (2, "c"), (3, "a")))


def test_a_view_gives_the_head_and_who_follows_whom():
    assert (SECOND.head, SECOND.epoch, SECOND.after("b"), SECOND.after("a")) == ("b", 1, ["c", "a"], [])
    assert (View().head, SECOND.after("stranger")) == (None, [])


def test_zookeepers_word_shuts_the_old_head_out_for_good():
    fence = Fence()
    assert fence.admits(0, FIRST)
    assert not fence.admits(0, SECOND)
    assert not fence.admits(0, FIRST)


def test_so_does_the_new_heads_word_when_it_comes_first():
    fence = Fence()
    assert fence.admits(1, FIRST)
    assert not fence.admits(0, FIRST)


def test_a_late_copy_is_refused_but_a_new_head_may_go_back():
    fence = Fence()
    assert fence.admits_copy(0, 500, FIRST)
    assert not fence.admits_copy(0, 100, FIRST)
    assert fence.admits_copy(0, 500, FIRST)
    assert fence.admits_copy(1, 490, SECOND)
    assert not fence.admits_copy(0, 501, SECOND)
