"""The public data sets: where they are, what they weigh, their licences and who made them."""

from dataclasses import dataclass

MB = 10**6


@dataclass(frozen=True)
class Part:
    """One file of a download. A zip file is unpacked into a folder of the same name."""

    name: str
    megabytes: int  # roughly
    md5: str | None = None
    address: str | None = None  # after the set's base address, where that is not `name`


@dataclass(frozen=True)
class PublicSet:
    title: str
    licence: str
    commercial: bool  # whether the licence of every image allows commercial use
    credit: str
    url: str = ""
    parts: tuple[Part, ...] = ()

    @property
    def size(self) -> int:
        return MB * sum(part.megabytes for part in self.parts)


ISIC2017_SPLITS = {
    "train": "ISIC-2017_Training",
    "val": "ISIC-2017_Validation",
    "test": "ISIC-2017_Test_v2",
}
_HAM_CREDIT = (
    "ViDIR Group, Medical University of Vienna; "
    "Tschandl, Rosendahl and Kittler, Sci. Data 5, 180161 (2018)"
)

CATALOGUE = {
    "isic2017": PublicSet(
        title="ISIC 2017",
        licence="CC0",
        commercial=True,
        credit="Codella et al., arXiv:1710.05006",
        url="https://isic-archive.s3.amazonaws.com/challenges/2017/",
        parts=tuple(
            part
            for stem, images in zip(ISIC2017_SPLITS.values(), (6200, 900, 5800), strict=True)
            for part in (
                Part(f"{stem}_Part3_GroundTruth.csv", 1),
                Part(f"{stem}_Part1_GroundTruth.zip", 10),
                Part(f"{stem}_Data.zip", images),
            )
        ),
    ),
    "ham10000": PublicSet(
        title="HAM10000",
        licence="CC BY-NC 4.0",
        commercial=False,
        credit=_HAM_CREDIT,
        url="https://dataverse.harvard.edu/api/access/datafile/",
        parts=(
            Part(
                "HAM10000_metadata",
                1,
                "8f85fb1aa29d80a2797247e434deb79d",
                "4338392?format=original",
            ),
            Part("HAM10000_images_part_1.zip", 1400, "4639bfa73ab251610530a97c898e6e46", "3172585"),
            Part("HAM10000_images_part_2.zip", 1400, "da43d6cc50f6613013be07e8986b384b", "3172584"),
        ),
    ),
    "isic2019": PublicSet(
        title="ISIC 2019",
        licence="CC BY-NC 4.0",
        commercial=False,
        credit=(
            "BCN20000: Department of Dermatology, Hospital Clínic de Barcelona; Combalia et al., "
            f"arXiv:1908.02288. HAM10000: {_HAM_CREDIT}. MSK: arXiv:1710.05006, arXiv:1902.03368"
        ),
        url="https://isic-archive.s3.amazonaws.com/challenges/2019/",
        parts=(
            Part("ISIC_2019_Training_GroundTruth.csv", 2),
            Part("ISIC_2019_Training_Metadata.csv", 2),
            Part("ISIC_2019_Training_Input.zip", 9800),
        ),
    ),
    "archive": PublicSet(
        title="ISIC Archive export",
        licence="per image, in the export's copyright_license column",
        commercial=False,
        credit="per image, in the export's attribution column",
    ),
}
