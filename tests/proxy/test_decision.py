def test_a_write_off_the_workers_list_never_reaches_the_world(door, world):
    reply = door.call("order_lookup", "POST", "/orders/update_status", json={"order_id": 1043})

    assert reply.status_code == 403
    assert world.requests == []
    assert [(row.worker_id, row.refusal_code) for row in door.log()] == [("order_lookup", "not_permitted")]
