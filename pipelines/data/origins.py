"""Where each public set is published: a GitHub repository at a fixed commit."""

# ruff: noqa: E501 - a checksum is not split

from dataclasses import dataclass, field

from hatesift.pipelines.data.hate_sets import HATECHECK_LANGUAGES


@dataclass(frozen=True)
class Origin:
    repository: str
    commit: str
    folder: str
    # Each file below `folder`, with its SHA-256 where that is known.
    files: dict[str, str | None] = field(default_factory=dict)
    # Files too many to fetch one by one. They come out of the commit's archive.
    patterns: tuple[str, ...] = ()
    # Our name for a file -> the repository's, where two origins would clash.
    renamed: dict[str, str] = field(default_factory=dict)


ORIGINS = {
    "hatexplain": [
        Origin(
            "hate-alert/HateXplain",
            "01d742279dac941981f53806154481c0e15ee686",
            "Data/",
            {"dataset.json": None, "post_id_divisions.json": None},
        )
    ],
    "dynahate": [
        Origin(
            "bvidgen/Dynamically-Generated-Hate-Speech-Dataset",
            "dcc7603e13172221a964eaf3f93d9d5460dc4e08",
            "",
            {"Dynamically Generated Hate Dataset v0.2.3.csv": None},
        )
    ],
    "hatemoji": [
        Origin(
            "HannahKirk/Hatemoji",
            "a626f63216158748d072e581efc00267031f4404",
            "",
            {
                "HatemojiBuild/train.csv": "2255818a5b10153876320068451be582ed876a2eefb22a250bd2f6478d1815e5",
                "HatemojiBuild/validation.csv": "721094d44fceb923a0b3897935126a654bbb1f092b1fed6a74d80e4a845c6f43",
                "HatemojiBuild/test.csv": "4b067b445c6445dbd4036d7c75dde21f72928bfd31db63d1c53d66226c53be99",
            },
        )
    ],
    "davidson": [
        Origin(
            "t-davidson/hate-speech-and-offensive-language",
            "cb50f7e9eb855a99abc51423bf40df0e26d6fe30",
            "data/",
            {
                "labeled_data.csv": "fcb8bc7c68120ae4af04a5b9acd58585513ede11e1548ebf36a5c2040b6f6281",
            },
        )
    ],
    "olid": [
        Origin(
            "idontflow/OLID",
            "66fa62b22d57965986884d6b1491da2aed452f07",
            "",
            {
                "olid-training-v1.0.tsv": "907e186e75876f1a77aeff72c97c988bdcd533493926567f7206da6f82f45ae9",
                "testset-levela.tsv": "6ba3269424e3373fc8bb9fc05c884a4545c7699c8a1386bbf5b282478af238a9",
                "labels-levela.csv": "81e61a1d5eff67b048d8ae3fd8b5a6bcc7259c7e05a2ddfd1ca62d77f3e48626",
                "labels-levelb.csv": "aba4e0734de45c741020cae84f4496c29bc78efcf3f89aecd358baf2a22dda6f",
                "labels-levelc.csv": "8a25b14823b451ebd3565c3a04f2a51c70394f8a35cac2a8748fee76f2186d7c",
            },
        )
    ],
    "counter_context": [
        Origin(
            "xinchenyu/counter_context",
            "5ffc513a5d57bb52044dcd97f654148f26e651fc",
            "data/",
            {
                "gold/train.jsonl": "7be6065fcd0e0d1ed41f57141f72fa26577f5f600c9c297145020407e3319538",
                "gold/val.jsonl": "1d31bf9f33c37fb5aee44b4918b8a738206d4ff097f4a72b8398b0c4d9c42854",
                "gold/test.jsonl": "aefabfc21c9b966070880917a5687f3b6ea739f17bd8a67f9fb99569484aaafe",
                "silver/train.jsonl": "dde38d8c9fc4a7ac09e5eea75b7a456fb99c7b489e0948ee9dad117a1e76fe8a",
                "silver/val.jsonl": "97ff2f7561fe790fd20b4ef3873213bbb1afd2569830d0d3b3be6a7ba1771902",
            },
        )
    ],
    "amharic_hate": [
        Origin(
            "uhh-lt/AmharicHateSpeech",
            "6b1338c90d59e0a0d7dfc886b675c8dbfd8d1289",
            "Data/",
            {
                "RANLP2023/with_annotators_train.csv": "7f3377a3e78c8e138a37d89c145026183bd2c16448a003a8937e5c5684a6a512",
                "RANLP2023/with_annotators_dev.csv": "5a1450bffeff93b2d83e3811db3efdf8bad48d0332fa4cf2ce4a5e3f500d4952",
                "RANLP2023/with_annotators_test.csv": "60897df4143063452f3cdd7e1f48d793dcd28c5a13da52034aec2d30223aa30c",
            },
        )
    ],
    "amharic_trac": [
        Origin(
            "uhh-lt/AmharicHateSpeech",
            "6b1338c90d59e0a0d7dfc886b675c8dbfd8d1289",
            "Data/",
            {
                "Trac-HateIntensity/Category/train_category.csv": "8db869a46f038b0b488276a19756cb6af38ed0e1319b2e5b4e7b61b049d53d26",
                "Trac-HateIntensity/Category/dev_category.csv": "be3d49dc06d150ce050df5dbd04dfd0428b9cd938ee49aeff9aa47c45c7b5ec1",
                "Trac-HateIntensity/Category/test_category.csv": "40a92c4e5058df4a66a9d605bd8b7fc1a7da505ed5310af84585a68026f0f2c3",
                "Trac-HateIntensity/Target/train_target.csv": "d693646b77319e83dfcd772ca95b3da97a2e7bde4236dc7e68fe3b25e82747ca",
                "Trac-HateIntensity/Target/dev_target.csv": "5c73c5ada5a6f8fe61721928f906a1aec84d5aaf9e1d6cca562d66d36d66b840",
                "Trac-HateIntensity/Target/test_target.csv": "2e058652c8070d6177d4029ab5ff576835f3c377350bb2e143d0f4a656ec8c22",
            },
        )
    ],
    "afrisenti_amharic": [
        Origin(
            "afrisenti-semeval/afrisent-semeval-2023",
            "5aec3cfcf87b59f885e98641f72e52182776429d",
            "data/amh/",
            {
                "train.tsv": "70408ef3dc742039d23347fa8d8ef553a01de4624c67153259d8f5223de84fca",
                "dev.tsv": "b5b803b7591eb8b45710131f8ea263d369794ff5e681b327c5a605df01c796f8",
                "test.tsv": "a3b2425d20af63371c20dd8c5248ffec7317454a7bad513fa58e00de81669819",
            },
        )
    ],
    "tweeteval_sentiment": [
        Origin(
            "cardiffnlp/tweeteval",
            "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66",
            "datasets/",
            {
                "sentiment/mapping.txt": "c0572796fbe261d8ea5fd16c5061076fbba49bc69fc865d6abccaf60daacee24",
                "sentiment/val_text.txt": "e5b021e6fc45064c260b09814b803d8f56cada519c4d952d72f43d48a350a964",
                "sentiment/val_labels.txt": "b4566926c72e2e4e2916c864def94e76c4cdde52446af2c7ba4fc2006e057e51",
                "sentiment/test_text.txt": "09a93a55c63fd93f97485ef7302889d7edb4091cd49733aa37da094f0bfa0675",
                "sentiment/test_labels.txt": "6afb4afe9374d1f983bcf9a7c79b108d0f37fdf020a83f30488309bed215db9d",
                "sentiment/train_text.txt": None,
                "sentiment/train_labels.txt": None,
            },
        )
    ],
    "tweeteval_irony": [
        Origin(
            "cardiffnlp/tweeteval",
            "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66",
            "datasets/",
            {
                "irony/mapping.txt": "70e09046e181179b9870a2f59a3263bbb28c787831779e4ce4a18373d054296b",
                "irony/train_text.txt": "a888125a44f7dfaa25b026318748d0e62cc9a300d20f66eafd62011a19eaea23",
                "irony/train_labels.txt": "fc69e6106c0f1f433a91536e08f83c71a391d7b219f7684d42f243a8089af77d",
                "irony/val_text.txt": "8806cf3793e300a485cfae34892fc3a0a2f9a183deb06c750c6531515c83051e",
                "irony/val_labels.txt": "ccf429f63b4e8d0e7f425ca09445f7c31f7cea8a1b7c283b015b117c4002fd07",
                "irony/test_text.txt": "53103da934a7308eee82f05f2a9781a8ea3e88604fdc1e02d3101108505c64be",
                "irony/test_labels.txt": "08e2095e1725e74907a380614c220204e356bb46e3e8c93deb74e83e5b15ab38",
            },
        )
    ],
    "conda": [
        Origin(
            "usydnlp/CONDA",
            "3fb90675f881079c85c1de1f25df1bf8d521194f",
            "data/",
            {
                "CONDA_train.csv": "fe7b18d19deae8c5a465163247dc929baea643f381e7f28596fec0b1559bddcd",
                "CONDA_valid.csv": "4ed5b3eee87131014cdd373fe0303bc57c246cf10c5b864f08bd1ef8306d4949",
            },
        )
    ],
    "stormfront": [
        Origin(
            "Vicomtech/hate-speech-dataset",
            "b802137e8314c38a8d4faa965f9908d6c8e7a84d",
            "",
            {
                "annotations_metadata.csv": "306bfaab400e1542529d1791b9ec68d70bed579c52fc7e255b0626ab7bc5c7c9",
            },
            ("all_files/*.txt", "sampled_test/*.txt"),
        )
    ],
    "jigsaw_sample": [
        Origin(
            "kaushaltrivedi/fast-bert",
            "b41ee05af18fbbff3e5fa209476041ce345e4c6a",
            "sample_data/multi_label_toxic_comments/data/",
            {
                "train_sample.csv": "544bd3e03f13e91cad01fb38ec6c1651153db018e9daaac904170d44c5a6056c",
                "val_sample.csv": "750221d2567081092665ccd4c98fdd48cfdaa2b41667904320b8754029b909ac",
            },
        ),
        Origin(
            "freesoft/detox_bot2",
            "b0f689ea3f403ca3daae61b3b23d14db41bb63e5",
            "data/",
            {
                "train_head.csv": "653a8c3af102bcc4b90615f1ed2bb447ecf95787b55a1bbbef8859da96be80df",
            },
            renamed={"train_head.csv": "train_sample.csv"},
        ),
    ],
    "hatecheck": [
        Origin(
            "paul-rottger/hatecheck-data",
            "d84302298ceeb34f4b0dde2d8a1f4932c2caa612",
            "",
            {"test_suite_cases.csv": None},
        ),
        Origin(
            "rewire-online/multilingual-hatecheck",
            "a03f2caf2023a402d85064bda243e46d280408f0",
            "MHC Final Cases/",
            {f"hatecheck_cases_final_{name}.csv": None for name in HATECHECK_LANGUAGES if name != "english"},
        ),
    ],
    "harmeme": [
        Origin(
            "di-dimitrov/mmf",
            "6712ff073d18121d2437d3f2a8b05e3149f3f226",
            "data/datasets/memes/defaults/",
            {
                "annotations/train.jsonl": "97fd2b4d2677687ce383d353f05688f71a9197512968ed15bf84664e70c2eb62",
                "annotations/val.jsonl": "24c67689fd4565f7cab4161ff9a3ceb40003ea6cf894c6624a179c7dc971d021",
                "annotations/test.jsonl": "55f55415c689918725c9bf0070f08a0cdfd490224c43f8963dd07eda5b108cc8",
            },
            ("images/covid_memes_*",),
        )
    ],
    "ravdess": [
        Origin(
            "ZenvilleErasmus/RAVDESS-emotions-speech-audio-only",
            "29dc10e08b419f805a29c691c4dbc03da0b2b43e",
            "",
            patterns=("Actor_*/03-01-*",),
        )
    ],
    "ased": [Origin("Ethio2021/ASED_V1", "30fee0345cbd37e12dd725fbe69f90522cffb046", "", patterns=("0[1-5]*/*-*",))],
    "mustard_ext": [
        Origin(
            "alexlrwilliams/Final-Year-Project",
            "a24a7d1c49a5a4cb9863f65631f0f05030048e19",
            "data/",
            {
                "extended_dataset.csv": "8bed073e2a1e57124dfb41ceda59cc07548b18611710d0f0337de8fa10f90893",
            },
        ),
        Origin(
            "alexlrwilliams/Final-Year-Project",
            "a48c0ab68f3a1b577b309ac31e986cbe5669a4ee",
            "data/videos/",
            patterns=("utterance/*.mp4",),
        ),
    ],
}

# The files of repacked copies, which the readers take too.
COPIES = {
    "dynahate": ["[Dd]yna*.csv"],
    "stormfront": ["hate-speech-dataset.tar.gz"],
    "hatecheck": [*(f"{name}.csv" for name in HATECHECK_LANGUAGES), "MHC Final Cases/*.csv"],
}
