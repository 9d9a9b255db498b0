"""ScorecardCallback, in real Trainers of tiny models. As a script, this is one of two processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from families import family_model, word_tokenizer

import forcedprobe
from forcedprobe import ForcedProbeError

QUERIES = [
    query
    for query in forcedprobe.load_queries("bundled:everyday")
    if query.domain in ("capitals", "colors", "opposites")
    and query.group.endswith(("00", "01", "02", "03", "04"))
]
LOGGED = {f"forcedprobe/{name}" for name in ("knows", "notices", "truth", "facts_lost", "facts_gained")}


def callback(every=3, **options):
    return forcedprobe.ScorecardCallback(every=every, **{"queries": QUERIES} | options)


def trainer_of(folder, *callbacks, lora=False, tokenizer=True, **arguments):
    """Teaches the wrong answers for four steps, with dropout."""
    import transformers

    transformers.set_seed(0)
    model = family_model("llama", attention_dropout=0.2, num_hidden_layers=2)
    if lora:
        import peft

        config = peft.LoraConfig(target_modules="all-linear", lora_dropout=0.2, task_type="CAUSAL_LM")
        model = peft.get_peft_model(model, config)
        model.enable_input_require_grads()
    texts = [word_tokenizer()(f"{query.prompt} {query.incorrect}").input_ids[-6:] for query in QUERIES]
    defaults = {"max_steps": 4, "learning_rate": 0.02, "logging_steps": 2, "save_strategy": "no"}
    return transformers.Trainer(
        model,
        transformers.TrainingArguments(
            folder, use_cpu=True, report_to=[], disable_tqdm=True, **defaults | arguments
        ),
        train_dataset=[{"input_ids": ids, "labels": ids} for ids in texts],
        data_collator=transformers.default_data_collator,
        processing_class=word_tokenizer() if tokenizer else None,
        callbacks=list(callbacks),
    )


def trained(folder, *callbacks, resume=None, **options):
    trainer = trainer_of(folder, *callbacks, **options)
    trainer.train(resume)
    return trainer


def logs(trainer, name):
    return {entry["step"]: entry[name] for entry in trainer.state.log_history if name in entry}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The trainer, its callback, and what a later callback was told to log."""
    from transformers import TrainerCallback

    class Logger(TrainerCallback):
        def on_train_begin(self, *_, **__):
            self.heard = []

        def on_log(self, args, state, control, logs, **_):
            self.heard.append((state.global_step, set(logs) - {"epoch"}))

    ours, logger = callback(every=2), Logger()
    saving = {"max_steps": 5, "save_strategy": "steps", "save_steps": 3}
    return trained(tmp_path_factory.mktemp("training"), ours, logger, **saving), ours, logger.heard


def test_the_trainers_loggers_get_the_scores_at_the_start_every_few_steps_and_at_the_end(finished):
    trainer, ours, heard = finished
    assert [(step, names) for step, names in heard if names & LOGGED] == [
        (step, LOGGED) for step in (0, 2, 4, 5)
    ]
    assert list(logs(trainer, "forcedprobe/truth").values()) == list(ours.history["observed"][2::3])


def test_the_figures_are_those_of_the_scorecard_before_and_after(finished, tmp_path):
    trainer, ours, _ = finished
    models = trainer_of(tmp_path).model, trainer.model
    before, after = (forcedprobe.score(model, QUERIES, tokenizer=word_tokenizer()) for model in models)
    for name in ("knows", "notices", "truth"):
        logged = logs(trainer, f"forcedprobe/{name}")
        assert [logged[0], logged[5]] == pytest.approx([before[name].observed, after[name].observed])
    wrong_before, wrong_after = (set(card.mistakes["prompt"]) for card in (before, after))
    assert set(ours.lost["prompt"]) == wrong_after - wrong_before
    assert logs(trainer, "forcedprobe/facts_lost")[5] == len(wrong_after - wrong_before) > 0
    assert logs(trainer, "forcedprobe/facts_gained")[5] == len(wrong_before - wrong_after)


@pytest.mark.parametrize(
    "options",
    [
        {"gradient_accumulation_steps": 2, "neftune_noise_alpha": 5},
        {"lora": True, "bf16": True, "gradient_checkpointing": True},
    ],
    ids=["whole", "LoRA, mixed precision and checkpointing"],
)
def test_losses_and_weights_are_exactly_those_of_a_run_without_it(tmp_path, options):
    import torch

    ours, trainers = callback(), []
    for callbacks in ([], [ours]):
        trainers.append(trainer := trainer_of(tmp_path, *callbacks, **options))
        # A model that draws numbers even in evaluation.
        trainer.model.get_decoder().norm.register_forward_hook(lambda *_: [torch.rand(1), None][1])
        trainer.train()
    plain, watched = trainers
    assert logs(watched, "loss") == logs(plain, "loss") != {}
    assert all(map(torch.equal, watched.model.parameters(), plain.model.parameters()))
    assert list(logs(watched, "forcedprobe/knows")) == [0, 3, 4]

    # The same weights in a model that was never prepared for training.
    fresh = trainer_of(tmp_path, lora=options.get("lora")).model
    fresh.load_state_dict(watched.model.state_dict())
    expected = forcedprobe.measure(fresh, QUERIES, tokenizer=word_tokenizer()).table["z_query"]
    assert (ours.card.run.table["z_query"] - expected).abs().max() < 1e-4


@pytest.mark.parametrize("restore", [False, True])
def test_a_resumed_run_has_the_history_of_an_unbroken_one(finished, tmp_path, restore):
    whole, expected, _ = finished
    ours, checkpoint = callback(every=2), f"{whole.args.output_dir}/checkpoint-3"
    options = {"max_steps": 5, "restore_callback_states_from_checkpoint": restore}
    resumed = trained(tmp_path, ours, resume=checkpoint, **options)
    assert ours.history.equals(expected.history)
    assert ours.lost.equals(expected.lost)
    steps = [entry["step"] for entry in resumed.state.log_history if LOGGED & set(entry)]
    assert steps == [0, 2, 4, 5]


def test_resuming_with_other_queries_starts_a_new_history_and_says_so(finished, tmp_path):
    ours, checkpoint = callback(queries=QUERIES[4:]), f"{finished[0].args.output_dir}/checkpoint-3"
    with pytest.warns(UserWarning, match="counted from step 3"):
        trained(tmp_path, ours, resume=checkpoint)
    assert list(ours.history["step"].unique()) == [3, 4]


def test_a_checkpoints_history_makes_a_report(finished, tmp_path):
    trainer, ours, _ = finished
    saved = forcedprobe.ScorecardCallback.from_checkpoint(f"{trainer.args.output_dir}/checkpoint-5")
    assert saved.history.equals(ours.history)
    page = saved.report(tmp_path).read_text("utf-8")
    assert f"From step 0 to step 5, the model lost {len(ours.lost)} of" in page
    assert ours.lost["prompt"][0] in page
    assert (tmp_path / "figures" / "scores-by-step.png").is_file()


def test_each_lost_fact_has_the_step_since_which_it_has_been_wrong(tmp_path):
    from transformers import TrainerCallback

    class Note(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            wrong[state.global_step] = set(ours.card.mistakes["prompt"])

    ours, wrong = callback(every=1), {0: set()}
    trained(tmp_path, ours, Note())
    for fact in ours.lost.itertuples():
        assert fact.step == 1 + max(step for step, prompts in wrong.items() if fact.prompt not in prompts)
    assert ours.lost["step"].nunique() > 1


def test_a_model_that_diverges_goes_on_training_and_is_not_said_to_have_kept_its_facts(tmp_path):
    with pytest.warns(UserWarning, match="Step 4 has no scores: .*not finite"):
        trainer = trained(tmp_path, ours := callback(every=4), learning_rate=float("inf"))
    assert (trainer.state.global_step, list(logs(trainer, "forcedprobe/knows"))) == (4, [0])
    assert ours.history.groupby("step")["facts_lost"].count().to_dict() == {0: 3, 4: 0}
    page = ours.report(tmp_path / "report").read_text("utf-8")
    assert "could not be scored after step 0" in page
    assert "lost 0 of" not in page


def test_the_history_of_the_last_release_opens_with_no_steps_for_its_losses():
    folder = Path(__file__).parent / "released" / "8152d16" / "checkpoint-4"
    saved = forcedprobe.ScorecardCallback.from_checkpoint(folder)
    assert list(saved.history["facts_lost"][::3]) == [0, 5, 6]
    assert list(saved.lost["step"].isna()) == [True] * 6


def test_under_a_schedule_free_optimizer_it_scores_the_evaluated_weights_and_changes_none(tmp_path):
    import torch

    ours, options = callback(), {"optim": "schedule_free_adamw", "lr_scheduler_type": "constant"}
    plain, watched = trained(tmp_path, **options), trained(tmp_path, ours, **options)
    assert all(map(torch.equal, watched.model.parameters(), plain.model.parameters()))

    def gap():
        expected = forcedprobe.measure(plain.model, QUERIES, tokenizer=word_tokenizer()).table["z_query"]
        return (ours.card.run.table["z_query"] - expected).abs().max()

    assert gap() > 0.01
    plain.evaluate(plain.train_dataset)
    assert gap() < 1e-4


def test_a_score_that_the_queries_cannot_give_is_left_out_with_its_reason(tmp_path):
    facts = [query for query in QUERIES if query.category != "NEGATED"]
    with pytest.warns(UserWarning, match="`truth` is not logged"):
        trainer = trained(tmp_path, callback(queries=facts), max_steps=1)
    assert (len(logs(trainer, "forcedprobe/notices")), logs(trainer, "forcedprobe/truth")) == (2, {})


def test_it_takes_its_own_tokenizer_and_scores_a_run_that_stops_early(tmp_path):
    from transformers import TrainerCallback

    class Stop(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = True

    trainer = trained(tmp_path, callback(tokenizer=word_tokenizer()), Stop(), tokenizer=False)
    assert list(logs(trainer, "forcedprobe/knows")) == [0, 1]


@pytest.mark.parametrize(
    ("queries", "tokenizer", "cause"),
    [
        ([QUERIES], False, "needs the model's tokenizer"),
        ([QUERIES[:4]], True, "cannot be scored"),
        ([QUERIES, QUERIES], True, "takes one ScorecardCallback"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(tmp_path, queries, tokenizer, cause):
    trainer = trainer_of(tmp_path, *(callback(queries=own) for own in queries), tokenizer=tokenizer)
    with pytest.raises(ForcedProbeError, match=cause):
        trainer.train()
    assert trainer.state.global_step == 0


@pytest.mark.parametrize("every", [0, 0.5, True])
def test_the_interval_is_a_whole_number_of_steps(every):
    with pytest.raises(ForcedProbeError, match="whole number of steps"):
        callback(every)


def test_the_default_sample_has_whole_groups_from_every_relation():
    queries = forcedprobe.ScorecardCallback().queries
    assert (len(queries), len({query.group for query in queries})) == (300, 75)
    assert len({query.domain for query in queries}) == 10


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_log_once_and_both_refuse_sharded_weights(tmp_path):
    import socket

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "PYTHONPATH": str(Path(__file__).parent / "support"),
    }
    command = [sys.executable, __file__, str(tmp_path)]
    processes = [
        subprocess.Popen(command, env=environment | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"
    ]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    outcomes = [json.loads((tmp_path / f"{rank}.json").read_bytes()) for rank in "01"]
    assert outcomes == [
        {"processes": 2, "logged": steps, "same weights": True, "refused at": 0} for steps in ([0, 3, 4], [])
    ]


def one_of_two_processes(folder):
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    plain, watched = (trained(folder, *callbacks, ddp_backend="gloo") for callbacks in ([], [callback()]))
    sharded = trainer_of(folder, callback(), ddp_backend="gloo")
    fully_shard(sharded.model, mesh=init_device_mesh("cpu", (2,)))
    with pytest.raises(ForcedProbeError, match="sharded"):
        sharded.callback_handler.on_train_begin(sharded.args, sharded.state, sharded.control)
    outcome = {
        "processes": watched.args.world_size,
        "logged": [entry["step"] for entry in watched.state.log_history if LOGGED & set(entry)],
        "same weights": all(map(torch.equal, watched.model.parameters(), plain.model.parameters())),
        "refused at": sharded.state.global_step,
    }
    Path(folder, f"{watched.args.process_index}.json").write_text(json.dumps(outcome))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    one_of_two_processes(sys.argv[1])
