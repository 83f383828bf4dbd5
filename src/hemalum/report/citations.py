"""The works that `methods.md` may cite."""

import re

# By the words that cite them in a sentence.
WORKS = {
    "Allison et al. 2020": "Allison KH, Hammond MEH, Dowsett M, et al. Estrogen and progesterone "
    "receptor testing in breast cancer: ASCO/CAP guideline update. J Clin Oncol 2020. "
    "doi:10.1200/JCO.19.02309",
    "Dahl and Larsen 2011": "Dahl, Larsen. Learning dictionaries of discriminative image patches. "
    "BMVC 2011.",
    "Kårsnäs et al. 2011": "Kårsnäs, Dahl, Larsen. Learning histopathological patterns. "
    "J Pathol Inform 2011.",
    "Kothari et al. 2011": "Kothari, Phan, Moffitt, Stokes, Hassberger, Chaudry, Young, Wang. "
    "Automatic batch-invariant color segmentation of histological cancer images. ISBI 2011. "
    "doi:10.1109/ISBI.2011.5872492",
    "Macenko et al. 2009": "Macenko M, Niethammer M, Marron JS, et al. A method for normalizing "
    "histology slides for quantitative analysis. ISBI 2009.",
    "Nielsen et al. 2021": "Nielsen TO, Leung SCY, Rimm DL, et al. Assessment of Ki67 in breast "
    "cancer: updated recommendations from the International Ki67 in Breast Cancer Working Group. "
    "J Natl Cancer Inst 2021. doi:10.1093/jnci/djaa201",
    "Reinhard et al. 2001": "Reinhard E, Ashikhmin M, Gooch B, Shirley P. Color transfer between "
    "images. IEEE Computer Graphics and Applications 2001.",
    "Ruifrok and Johnston 2001": "Ruifrok AC, Johnston DA. Quantification of histochemical "
    "staining by color deconvolution. Anal Quant Cytol Histol 2001.",
    "Wolff et al. 2018": "Wolff AC, et al. Human epidermal growth factor receptor 2 testing in "
    "breast cancer: ASCO/CAP clinical practice guideline focused update. J Clin Oncol 2018. "
    "doi:10.1200/JCO.2018.77.8738",
    "Zarella et al. 2015": "Zarella, Breen, Plagov, Garcia. An optimized color transformation for "
    "the analysis of digital images of hematoxylin & eosin stained slides. J Pathol Inform 2015.",
}


def cited_in(text: str) -> list[str]:
    """The full references of the works that a text cites."""
    return [reference for words, reference in WORKS.items() if words in text]


def as_text(words: object) -> str:
    """A user's words on one line, with nothing that Markdown would take for markup."""
    return re.sub(r"([\\`*_\[\]<>&|~])", r"\\\1", " ".join(str(words).split()))
