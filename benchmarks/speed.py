"""Times each piece of work beside its peer, on the same data and cores. Usage: speed.py [ROW...]"""

import shutil
import sys

from harness import HERE, PHENOWEAVE, SHARED, WORK, chosen, exported, peer, publish, run, timed, yardstick

HEADER = ["Work", "Peer", "Peer, s", "Ours, s", "Faster", "Peer, MB", "Ours, MB"]
WINDOWS = ["6h", "24h"]


def side(python, script, *arguments):
    """The process's memory, with the seconds that it timed itself."""
    took = timed(python, HERE / "sides" / f"{script}.py", *arguments)
    return took._replace(seconds=took.result["seconds"])


def compared(work, name, theirs, ours):
    seconds = [f"{took.seconds:.{2 if took.seconds < 10 else 0}f}" for took in (theirs, ours)]
    memory = [f"{took.megabytes:,.0f}" for took in (theirs, ours)]
    publish("speed", HEADER, [[work, name, *seconds, f"{theirs.seconds / ours.seconds:.1f}x", *memory]])


def both(script, work):
    return side(peer("main"), script, f"their_{work}"), side(sys.executable, script, f"our_{work}")


def dcae_epoch():
    compared("DCAE, the paper's network and batch, an epoch", "ClustPy DCN", *both("clustering", "epoch"))


def dcae():
    theirs, ours = both("clustering", "fit")
    scores = f"20 + 20 epochs; AMI {theirs.result['ami']:.3f} against our {ours.result['ami']:.3f}"
    compared("`DCAE(n_clusters=21)`", f"ClustPy DCN, {scores}", theirs, ours)


def dcmf_epoch():
    compared("DCMF, the paper's recipe, an epoch", "Dense PyTorch", *both("factorization", "epoch"))


def cmf():
    theirs = side(peer("main"), "factorization", "their_fit")
    ours = side(sys.executable, "factorization", "our_fit", theirs.result["objective"])
    compared("CMF, rank 64, to the peer's objective", "cmfrec", theirs, ours)


def windows():
    """MEDS-Tab gets the labels, so that it skips all other times, and a worker for each of the two shards."""
    folder = WORK / "windows"
    shutil.rmtree(folder, ignore_errors=True)
    timed(sys.executable, HERE / "sides/inputs.py", "meds", exported("physionet-death").parent, folder)
    (folder / "study.yaml").write_text(
        "data: {format: meds, path: meds}\ncohort: {source: {format: meds, file: labels.parquet}}\n"
        "predict: {label: {column: boolean_value}}\n"
        f"views: {{results: {{kind: event, look_back: {WINDOWS}}}}}\n"
    )
    places = [f"input_dir={folder}/meds/data", f"output_dir={folder}/out"]
    described = timed(peer("tab", "meds-tab-describe"), *places)
    summed = timed(
        peer("tab", "meds-tab-tabularize-time-series"),
        *["--multirun", "worker=range(0,2)", "hydra/launcher=joblib", *places, f"input_label_dir={folder}/labels"],
        f"tabularization.window_sizes=[{','.join(WINDOWS)},full]",
        "tabularization.aggs=[code/count,value/count,value/sum,value/sum_sqd,value/min,value/max]",
    )
    theirs = summed._replace(seconds=described.seconds + summed.seconds)
    compared("Events to windowed matrices", "MEDS-Tab", theirs, timed(*PHENOWEAVE, "check", folder / "study.yaml"))


def whole_run():
    theirs, ours = yardstick("prediction.py", "nhds-death"), run(exported("nhds-death"))[1]
    compared("`nhds-death`, from CSV to report", "The yardstick script", theirs, ours)


if __name__ == "__main__":
    timed(sys.executable, HERE / "sides/inputs.py", "matrices", SHARED / "yardsticks")
    chosen({job.__name__: job for job in (dcae_epoch, dcae, dcmf_epoch, cmf, windows, whole_run)})
