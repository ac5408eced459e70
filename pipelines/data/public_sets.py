"""The public sets that hatesift reads: who made each, on what terms, and how to find and read its files."""

import csv
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path

from hatesift.core.errors import InputError, unknown
from hatesift.pipelines.data import hate_sets, media_sets, text_sets
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.data.written import written

UNSTATED = "None stated"


@dataclass(frozen=True)
class PublicSet:
    title: str
    credit: str
    # As its publisher states it.
    licence: str
    url: str
    languages: tuple[str, ...]
    read: Callable[[Path], Iterator[Row]]
    # Patterns for files of which any one shows that a folder holds the set.
    markers: tuple[str, ...] = ()
    # Where else the files may lie below a given folder: in the publisher's repository, or beside a sister set.
    below: tuple[str, ...] = ()
    # Its files are named like those of any user, so a folder is never taken for it unasked.
    plain_names: bool = False
    bundled: Path | None = None


_GITHUB = "https://github.com/"
_WRITTEN = Path(str(files("hatesift.recipes"))) / "written"


def _tweeteval(task: str, credit: str) -> PublicSet:
    return PublicSet(
        f"TweetEval {task}",
        f"Barbieri, Camacho-Collados, Espinosa-Anke and Neves, Findings of EMNLP 2020; {credit}",
        "Released without restrictions, though those of the original task and of Twitter may apply",
        _GITHUB + "cardiffnlp/tweeteval",
        ("en",),
        partial(text_sets.tweeteval, task),
        (f"{task}/mapping.txt",),
        ("tweeteval", "datasets"),
    )


PUBLIC_SETS = {
    "hatexplain": PublicSet(
        "HateXplain", "Mathew, Saha, Yimam, Biemann, Goyal and Mukherjee, AAAI 2021",
        "MIT", _GITHUB + "hate-alert/HateXplain", ("en",),
        hate_sets.hatexplain, ("post_id_divisions.json",), ("Data",),
    ),
    "dynahate": PublicSet(
        "Dynamically Generated Hate Speech", "Vidgen, Thrush, Waseem and Kiela, ACL 2021",
        UNSTATED, _GITHUB + "bvidgen/Dynamically-Generated-Hate-Speech-Dataset", ("en",),
        hate_sets.dynahate, ("Dynamically Generated Hate Dataset v0.2.*.csv", "dynahate_text_label_split.csv"),
    ),
    "hatemoji": PublicSet(
        "HatemojiBuild", "Kirk, Vidgen, Röttger, Thrush and Hale, NAACL 2022",
        "CC BY 4.0", _GITHUB + "HannahKirk/Hatemoji", ("en",),
        hate_sets.hatemoji, ("HatemojiBuild/train.csv",),
    ),
    "davidson": PublicSet(
        "Hate Speech and Offensive Language", "Davidson, Warmsley, Macy and Weber, ICWSM 2017",
        "MIT", _GITHUB + "t-davidson/hate-speech-and-offensive-language", ("en",),
        hate_sets.davidson, ("labeled_data.csv",), ("data",), plain_names=True,
    ),
    "olid": PublicSet(
        "OLID", "Zampieri, Malmasi, Nakov, Rosenthal, Farra and Kumar, NAACL 2019",
        UNSTATED, _GITHUB + "idontflow/OLID", ("en",),
        text_sets.olid, ("olid-training-v1.0.tsv",),
    ),
    "counter_context": PublicSet(
        "Hate and Counter Speech in Context", "Yu, Blanco and Hong, NAACL 2022",
        UNSTATED, _GITHUB + "xinchenyu/counter_context", ("en",),
        hate_sets.counter_context, ("silver/val.jsonl",), ("data",),
    ),
    "amharic_hate": PublicSet(
        "Amharic Hate Speech", "Ayele, Yimam, Belay, Asfaw and Biemann, RANLP 2023",
        UNSTATED, _GITHUB + "uhh-lt/AmharicHateSpeech", ("am",),
        hate_sets.amharic_hate, ("RANLP2023/with_annotators_train.csv",), ("Data",),
    ),
    "amharic_trac": PublicSet(
        "Amharic Hate Intensity", "Ayele, Jalew, Ali, Yimam and Biemann, TRAC 2024",
        UNSTATED, _GITHUB + "uhh-lt/AmharicHateSpeech", ("am",),
        hate_sets.amharic_trac, ("Trac-HateIntensity/Category/train_category.csv",), ("amharic_hate", "Data"),
    ),
    "afrisenti_amharic": PublicSet(
        "AfriSenti, Amharic", "Muhammad et al., EMNLP 2023; Yimam et al. 2020",
        "CC BY 4.0", _GITHUB + "afrisenti-semeval/afrisent-semeval-2023", ("am",),
        text_sets.afrisenti_amharic, ("dev.tsv",), ("data/amh",), plain_names=True,
    ),
    "tweeteval_sentiment": _tweeteval("sentiment", "Rosenthal et al. 2017"),
    "tweeteval_irony": _tweeteval("irony", "Van Hee et al. 2018"),
    "conda": PublicSet(
        "CONDA in-game chat", "Weld, Huang, Lee, Zhang, Wang, Guo, Long, Poon and Han, Findings of ACL 2021",
        UNSTATED, _GITHUB + "usydnlp/CONDA", ("en",),
        text_sets.conda, ("CONDA_train.csv",), ("data",),
    ),
    "stormfront": PublicSet(
        "Hate Speech from a White Supremacy Forum", "de Gibert, Perez, García-Pablos and Cuadros, ALW2 2018",
        "CC BY-SA 3.0 Spain", _GITHUB + "Vicomtech/hate-speech-dataset", ("en",),
        hate_sets.stormfront, ("annotations_metadata.csv",),
    ),
    "jigsaw_sample": PublicSet(
        "Jigsaw Toxic Comments, samples", "Jigsaw and Conversation AI; Wulczyn, Thain and Dixon, WWW 2017",
        "CC0, as stated by a third party", _GITHUB + "kaushaltrivedi/fast-bert", ("en",),
        text_sets.jigsaw_sample, ("val_sample.csv",), ("sample_data/multi_label_toxic_comments/data",),
        plain_names=True,
    ),
    "hatecheck": PublicSet(
        "HateCheck and Multilingual HateCheck",
        "Röttger, Vidgen, Nguyen, Waseem, Margetts and Pierrehumbert, ACL 2021; "
        "Röttger, Seelawi, Nozza, Talat and Vidgen, WOAH 2022",
        "CC BY 4.0", _GITHUB + "paul-rottger/hatecheck-data", tuple(hate_sets.HATECHECK_LANGUAGES.values()),
        hate_sets.hatecheck, ("test_suite_cases.csv", "hatecheck_cases_final_*.csv", "english.csv"),
        ("hatecheck_dev", "MHC Final Cases"), plain_names=True,
    ),
    "harmeme": PublicSet(
        "HarMeme", "Pramanick, Dimitrov, Mukherjee, Sharma, Akhtar, Nakov and Chakraborty, Findings of ACL 2021",
        UNSTATED, _GITHUB + "di-dimitrov/harmeme", ("en",),
        media_sets.harmeme, ("images/covid_memes_*",), ("defaults", "data/datasets/memes/defaults"),
    ),
    "ravdess": PublicSet(
        "RAVDESS speech", "Livingstone and Russo, PLoS ONE 2018",
        "CC BY-NC-SA 4.0", "https://zenodo.org/record/1188976", ("en",),
        media_sets.ravdess, ("Actor_*/03-01-*",),
    ),
    "ased": PublicSet(
        "Amharic Speech Emotion", "Retta, Almekhlafi, Sutcliffe, Mhamed, Ali and Feng, ACM TALLIP 2022",
        UNSTATED, _GITHUB + "Ethio2021/ASED_V1", ("am",),
        media_sets.ased, ("01Neutral/*",),
    ),
    "mustard_ext": PublicSet(
        "MUStARD++ extension", "alexlrwilliams 2023; Ray, Mishra, Nunna and Bhattacharyya, LREC 2022",
        f"{UNSTATED}. The clips are from a copyrighted series", _GITHUB + "alexlrwilliams/Final-Year-Project", ("en",),
        media_sets.mustard_ext, ("extended_dataset.csv",),
    ),
    "written": PublicSet(
        "hatesift's model-written posts", "Written and labelled by a language model",
        "Apache-2.0", "recipes/written",
        tuple(sorted(path.name.partition(".")[0] for path in _WRITTEN.glob("*.groups.tsv"))),
        written, bundled=_WRITTEN,
    ),
}  # fmt: skip


def public_set(name: str) -> PublicSet:
    if name not in PUBLIC_SETS:
        raise unknown("public set", name, PUBLIC_SETS)
    return PUBLIC_SETS[name]


def _holds(entry: PublicSet, folder: Path) -> bool:
    return any(any(folder.glob(marker)) for marker in entry.markers)


def locate(name: str, folder: Path) -> Path | None:
    """The folder that the set's reader takes, looked for in `folder`/NAME and in `folder`."""
    entry, folder = public_set(name), folder.expanduser().absolute()
    places = (root / below for root in (folder / name, folder) for below in ("", *entry.below))
    return next((place for place in places if _holds(entry, place)), None)


def sets_in(folder: Path) -> list[str]:
    """The sets whose own folder this is."""
    folder = folder.expanduser().resolve()
    return [
        name
        for name, entry in PUBLIC_SETS.items()
        if _holds(entry, folder) and (not entry.plain_names or folder.name.startswith(name))
    ]


def read_set(name: str, folder: Path) -> Iterator[Row]:
    where = None
    try:
        for row in public_set(name).read(folder):
            where = row.where
            yield row
    except OSError as error:
        raise InputError(f"Cannot read the set '{name}': {error}") from None
    except LookupError, ValueError, TypeError, AttributeError, SyntaxError, csv.Error, tarfile.TarError:
        place = f"after {where}" if where else "from its first row"
        raise InputError(f"{folder} differs from the published form of '{name}', {place}.") from None
