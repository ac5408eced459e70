"""Writes a model's card from its manifest."""

from hatesift.core.reading import CHANNELS_OF
from hatesift.fusion.folder import CARD, MANIFEST, MEMBERS, ModelFolder
from hatesift.pipelines.data.public_sets import PUBLIC_SETS


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def write_card(folder: ModelFolder) -> None:
    recipe, manifest = folder.recipe, folder.manifest
    reads = [[kind, ", ".join(recipe.channels(kind)) or "not read"] for kind in CHANNELS_OF]
    members = [ModelFolder.open(path.parent).recipe for path in sorted(folder.path.glob(f"{MEMBERS}/*/{MANIFEST}"))]
    backbones = {each.backbone: each.revision for own in (recipe, *members) for each in own.backbones()}
    metrics = manifest.metrics
    parts = {side: metrics.get(side, {}) for side in ("validation", "test")}
    parts |= {
        f"validation: {name.partition('-')[2]}": each for name, each in metrics.get("validation_by_source", {}).items()
    }
    figures = [
        [part, task, f"{found['posts']:,}", f"{found['macro_f1']:.3f}", f"{found['auroc']:.3f}"]
        for part, tasks in parts.items()
        for task, found in tasks.items()
        if found["auroc"] is not None
    ]
    thresholds = [[name, f"{each.review:.3f}", f"{each.flag:.3f}"] for name, each in manifest.policy.thresholds.items()]
    languages = recipe.text and recipe.text.languages
    sections = [
        f"# {recipe.name}",
        recipe.description.strip(),
        f"Scores: {', '.join(f'`{key}`' for key in folder.tasks.keys)}. The task `{folder.tasks.deciding}` decides.",
        f"Languages: {', '.join(languages)}. Words that are clearly in another make their part `partial`."
        if languages
        else "",
        markdown_table(["Part", "What is read"], reads),
        "## Backbones",
        markdown_table(["Backbone", "Revision"], [[name, revision or ""] for name, revision in backbones.items()]),
        "## Training data",
        _data(folder),
        "## Measured after training",
        markdown_table(["Posts from", "Task", "Posts", "Macro-F1", "AUROC"], figures),
        "## Thresholds",
        markdown_table(["Language", "Review from", "Flag from"], thresholds),
    ]
    (folder.path / CARD).write_text("\n\n".join(filter(None, sections)) + "\n", encoding="utf-8")


def _data(folder: ModelFolder) -> str:
    sets = [PUBLIC_SETS[name] for name in dict.fromkeys(source.set for source in folder.recipe.data if source.set)]
    lines = [f"Fingerprint: `{folder.manifest.data_fingerprint}`."]
    if parent := folder.recipe.train.start_from:
        lines.append(f"Training started from `{parent}`, whose data and terms bear on this model too.")
    if sets:
        rows = [
            [f"[{each.title}]({each.url})" if "://" in each.url else each.title, each.credit, each.licence]
            for each in sets
        ]
        lines.append(markdown_table(["Set", "Credit", "Stated licence"], rows))
        lines.append(
            "The licence of hatesift's code does not cover these weights: the terms of the sets above may bear on them."
        )
    if tables := sum(source.path is not None for source in folder.recipe.data):
        lines.append(f"Tables of the trainer's own: {tables}. `model.json` names them.")
    return "\n\n".join(lines)
