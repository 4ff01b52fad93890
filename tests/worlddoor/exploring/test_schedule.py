from worlddoor.exploring.schedule import URGENT, Schedule


def task(log, *trials):
    log.append((yield list(trials)))


def test_runs_are_handed_over_in_the_order_in_which_they_began():
    schedule, log = Schedule(budget=10, reserve=0), []
    schedule.add(task(log, "second"), (2,))
    schedule.add(task(log, "first"), (1,))
    assert [schedule.next(), schedule.next(), schedule.next()] == [(1, "first"), (2, "second"), None]

    schedule.record(2, "quick")
    assert log == []
    schedule.record(1, "slow")

    assert log == [["slow"], ["quick"]]


def test_the_reserve_waits_for_an_urgent_task_while_a_trial_is_under_way():
    schedule, log = Schedule(budget=3, reserve=2), []
    schedule.add(task(log, "a", "b", "c"), (1,))
    assert [schedule.next(), schedule.next()] == [(1, "a"), None]

    schedule.add(task(log, "confirm"), URGENT)

    assert schedule.next() == (2, "confirm")


def test_closing_ends_every_task_with_what_was_played():
    schedule, log = Schedule(budget=10, reserve=0), []
    schedule.add(task(log, "under way", "ended", "not begun"), (1,))
    schedule.add(task(log, "never started"), (2,))
    schedule.next()
    schedule.record(schedule.next()[0], "run")

    schedule.close()

    assert log == [[None, "run", None], [None]]
