"""The `lesionlab` command. Each command imports what it needs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lesionlab import launch
from lesionlab.failures import STOPPED, handle_ctrl_c, reported

app = typer.Typer(
    help="Train skin-lesion classifiers from few labels and adapt them to a new clinic. "
    "Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
data = typer.Typer(help="Check or download data.", no_args_is_help=True)
app.add_typer(data, name="data")


@app.command()
def run() -> None:
    """Run an experiment or a sweep, as in: lesionlab run +experiment=tf_jigsaw"""
    del sys.argv[1]  # Hydra reads the rest itself
    launch.main()


@app.command()
def stages(runs_dir: Annotated[Path, Argument()] = Path("runs")) -> None:
    """List the stored stages with their sizes."""
    from lesionlab.listing import show_stages

    show_stages(runs_dir)


@app.command()
def report(
    runs_dir: Path,
    out: Annotated[Path, Option(help="The folder to write the report in.")],
    baseline: Annotated[str | None, Option(help="The experiment to compare others with.")] = None,
) -> None:
    """Make a page, tables and figures from finished runs."""
    from lesionlab.report.build import build_report

    print(build_report(runs_dir, out, baseline))


@app.command()
def dashboard(
    entity: Annotated[str | None, Option(help="The W&B user or team.")] = None,
    project: Annotated[str | None, Option(help="The W&B project.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the panels.")] = False,
) -> None:
    """Publish a W&B workspace that compares the runs."""
    from lesionlab.tracking.dashboard import publish

    print(publish(entity, project, dry_run))


@app.command()
def label(
    campaign_dir: Path,
    name: Annotated[str | None, Option(help="Who is labelling.")] = None,
    host: Annotated[str, Option(help="0.0.0.0 serves a tablet on the network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    queries: Annotated[Path | None, Option(help="Write the open queries to this CSV.")] = None,
    answers: Annotated[Path | None, Option(help="Read answers from this sheet.")] = None,
    history: Annotated[Path | None, Option(help="Write all answers to this CSV.")] = None,
) -> None:
    """Serve a campaign's labelling page, or exchange its queries and answers as spreadsheets."""
    from lesionlab.campaign import exchange, server

    if answers:
        print(f"Saved {exchange.import_answers(campaign_dir, answers, name)} answers.")
    if queries:
        print(exchange.export_queries(campaign_dir, queries))
    if history:
        print(exchange.export_answers(campaign_dir, history))
    if not (answers or queries or history):
        server.serve(campaign_dir, host=host, port=port, name=name)


@app.command()
def export(
    source: Annotated[Path, Argument(help="A runs folder, or one of its results or stages.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    sensitivity: Annotated[float, Option(help="The share of melanomas to flag.")] = 0.9,
    onnx: Annotated[bool, Option("--onnx", help="Also write model.onnx.")] = False,
) -> None:
    """Write a model with its calibration, threshold and card, as a folder that stands alone."""
    from lesionlab.bundle.export import export

    export(source, out, sensitivity, onnx=onnx)


@app.command()
def predict(
    model_dir: Path,
    images: Annotated[list[Path], Argument(help="Image files or folders.", readable=False)],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    masks: Annotated[Path | None, Option(help="A folder of X_segmentation.png files.")] = None,
    fast: Annotated[bool, Option("--fast", help="Use bf16 where the hardware has it.")] = False,
) -> None:
    """Score images with an exported model."""
    from lesionlab.bundle.scores import save_scores

    save_scores(model_dir, images, out, masks, fast=fast)


@data.command()
def check(overrides: Annotated[list[str] | None, Argument(help="As for a run.")] = None) -> None:
    """Count the images, and list every missing, broken or repeated one."""
    from lesionlab.data_check import check_data

    check_data(overrides or [])


@data.command()
def download(
    name: Annotated[str, Argument(help="isic2017, isic2019 or ham10000.")],
    root: Annotated[Path, Option(help="The set goes into ROOT/NAME.")] = Path("data"),
    url: Annotated[str | None, Option(help="A mirror's base address.")] = None,
) -> None:
    """Download a public data set."""
    from datamodules.sources.download import download

    print(download(name, root, url))


def main() -> None:
    if sys.argv[1:2] == ["run"]:  # its flags are Hydra's
        run()
        return
    handle_ctrl_c()
    launch.quiet_libraries()
    with reported():
        try:
            app(prog_name="lesionlab")
        except SystemExit as ending:
            if ending.code == STOPPED:  # typer ends without a word
                raise KeyboardInterrupt from ending
            raise
