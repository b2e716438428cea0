import logging
import os
import time

import pytest
from sweeps import built_in, cli, experiment, write_experiment

import mcengine as mc


def talkative(rng, n):
    logging.debug("too fine")
    logging.getLogger("simulation").info("drew %d", n)
    return {"x": rng.random()}


def study_records(caplog):
    return [record for record in caplog.records if record.name == "mcengine.study"]


def test_callbacks_see_progress_rise_to_the_total(store):
    events = []
    mc.run(built_in(), store, batch_seconds=0, callbacks=[events.append])
    counts = [event.finished for event in events]
    assert (counts, counts[0], events[-1]) == (sorted(counts), 0, mc.Progress(20, 0, 20))


def test_an_exception_in_a_callback_stops_the_run_and_saves_it(store):
    def fail(event):
        if event.finished:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        mc.run(built_in(), store, batch_seconds=0, callbacks=[fail])
    assert 0 < mc.status(store).done < 20


def test_a_callback_must_be_callable(store):
    with pytest.raises(mc.InputError, match="callbacks"):
        mc.run(built_in(), store, callbacks=["print"])


def test_messages_reach_callbacks_and_the_logger(tmp_path, store, caplog):
    mc.run(built_in(), tmp_path / "old")
    events = []
    with caplog.at_level(logging.INFO, "mcengine"):
        mc.run(built_in(), store, reuse=tmp_path / "old", callbacks=events.append)
    (message,) = (event for event in events if isinstance(event, mc.Message))
    assert message.text.startswith("Took over 20")
    assert caplog.record_tuples[0] == ("mcengine", logging.INFO, message.text)


def test_a_studys_logging_arrives_once_for_each_replication_at_the_loggers_level(store, caplog):
    with caplog.at_level(logging.INFO, "mcengine"):
        for replications in (5, 10):  # the second run also replays stored ones
            mc.run(experiment(talkative, replications, n=[1, 2]), store)
    found = sorted(
        (record.name, record.cell["n"], record.replication, record.message) for record in study_records(caplog)
    )
    assert found == [("mcengine.study", n, r, f"n={n}, replication {r}: drew {n}") for n in (1, 2) for r in range(10)]


@pytest.mark.filterwarnings("ignore:.*replications failed")
@pytest.mark.parametrize("time_limit", [None, 0.3])
def test_the_log_of_a_replication_that_dies_or_hangs_arrives(store, caplog, time_limit):
    def study(rng, n):
        logging.warning("fitting")
        while n == 2:
            time.sleep(1) if time_limit else os._exit(1)
        return rng.random()

    mc.run(experiment(study, 1, n=[1, 2]), store, time_limit=time_limit)
    assert sorted(record.cell["n"] for record in study_records(caplog)) == [1, 2]


def test_a_record_keeps_its_place_in_the_code_even_with_a_wrong_format(store, caplog):
    def study(rng):
        logging.warning("%d", "text")
        return rng.random()

    mc.run(experiment(study, 1), store)
    (record,) = study_records(caplog)
    assert (record.funcName, "is wrong" in record.message) == ("study", True)


def test_a_logger_that_the_script_has_muted_stays_so(store, caplog):
    with caplog.at_level(logging.ERROR, "simulation"), caplog.at_level(logging.INFO, "mcengine"):
        mc.run(experiment(talkative, 2, n=1), store)
    assert not study_records(caplog)


def test_failures_are_logged_as_a_warning(store, caplog):
    with pytest.warns(RuntimeWarning):
        mc.run(experiment(lambda rng: 1 / 0, 3), store)
    assert caplog.record_tuples == [("mcengine", logging.WARNING, f"Computed 3 replications for {store}; 3 failed.")]


def test_a_run_with_nothing_to_do_ends_with_an_event(store):
    events = []
    mc.run(built_in(), store)
    mc.run(built_in(), store, callbacks=[events.append])
    assert events == [mc.Progress(0, 0, 0)]


def test_a_studys_warning_is_printed_by_default(tmp_path):
    code = "import logging\ndef study(rng):\n    logging.warning('odd')\n    return {'x': rng.random()}\n"
    assert cli("run", write_experiment(tmp_path, code, replications=2), cwd=tmp_path).stderr.count(": odd") == 2


def test_a_message_names_the_keyword_in_python_and_the_flag_on_the_command_line(tmp_path, store):
    file = write_experiment(tmp_path, "def study(rng):\n    return {'x': rng.random()}\n")
    with pytest.raises(mc.SweepError, match=r"max_time=\.\n.*mc\.resume"):
        mc.run(file, store, max_time=1e-9)
    assert "--max-time" in cli("resume", store, "--max-time", "0.0000001", expect=1).stderr
