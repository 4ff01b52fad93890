import gc
import weakref


def test_an_answer_is_freed_without_the_garbage_collector(door):
    """The command seldom collects, so a long log would stay in memory page by page."""
    answers = []
    hooks = door.client._http.event_hooks["response"]
    hooks.append(lambda response: answers.append(weakref.ref(response)))
    trial = door.start()
    gc.disable()
    try:
        answers.clear()
        list(door.client.raw_actions(trial.trial_id))
        assert [answer() for answer in answers] == [None]
    finally:
        gc.enable()
        hooks.pop()
