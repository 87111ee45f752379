"""The conditions, drugs and tests of the made-up health system. Codes are real ICD-10-CM; the rest is invented."""

from typing import NamedTuple


class Subtype(NamedTuple):
    name: str
    conditions: dict[str, str]
    drugs: tuple[str, ...]
    test: str
    """The test that runs high."""
    procedure: str
    danger: float
    """Added to the log odds of death."""
    chronic_cough: float
    """The share of its coughs that last."""


def _conditions(text: str) -> dict[str, str]:
    return dict(item.strip().split(" ", 1) for item in text.split(","))


SUBTYPES = (
    Subtype(
        "airway",
        _conditions("""
            J45.909 asthma, J44.9 chronic obstructive pulmonary disease, J43.9 emphysema, J47.9 bronchiectasis,
            J30.9 allergic rhinitis, J32.9 chronic sinusitis, R06.2 wheezing, J96.10 chronic respiratory failure"""),
        ("albuterol", "fluticasone", "tiotropium", "montelukast"), "eosinophils", "bronchoscopy", 0.2, 0.8,
    ),
    Subtype(
        "cardiac",
        _conditions("""
            I50.9 heart failure, I48.91 atrial fibrillation, I25.10 coronary artery disease, I20.9 angina pectoris,
            I42.9 cardiomyopathy, I35.0 aortic stenosis, R60.0 localized edema, I73.9 peripheral vascular disease"""),
        ("furosemide", "metoprolol", "apixaban", "digoxin"), "bnp", "echocardiography", 0.9, 0.25,
    ),
    Subtype(
        "digestive",
        _conditions("""
            K21.9 gastroesophageal reflux, K29.70 gastritis, K44.9 diaphragmatic hernia,
            K58.9 irritable bowel syndrome, R12 heartburn, R13.10 dysphagia, K57.30 diverticulosis,
            K76.0 fatty liver"""),
        ("omeprazole", "famotidine", "sucralfate", "metoclopramide"), "alt", "endoscopy", -0.6, 0.6,
    ),
    Subtype(
        "metabolic",
        _conditions("""E11.9 type 2 diabetes mellitus, E66.9 obesity, N18.9 chronic kidney disease, M10.9 gout,
            G62.9 polyneuropathy, E88.810 metabolic syndrome, H35.00 retinopathy, R80.9 proteinuria"""),
        ("metformin", "insulin", "allopurinol", "empagliflozin"), "glucose", "hemodialysis", 0.3, 0.1,
    ),
    Subtype(
        "mood",
        _conditions("""F32.9 depression, F41.9 anxiety disorder, G47.00 insomnia, F43.10 post-traumatic stress disorder,
            F31.9 bipolar disorder, F10.20 alcohol dependence, G43.909 migraine, F40.10 social phobia"""),
        ("sertraline", "trazodone", "quetiapine", "buspirone"), "tsh", "psychotherapy", -0.5, 0.3,
    ),
    Subtype(
        "joint",
        _conditions("""M17.9 osteoarthritis, M06.9 rheumatoid arthritis, M81.0 osteoporosis, M48.00 spinal stenosis,
            M79.7 fibromyalgia, M75.100 rotator cuff tear, M47.9 spondylosis, G56.00 carpal tunnel syndrome"""),
        ("naproxen", "methotrexate", "alendronate", "tramadol"), "crp", "arthroscopy", -0.3, 0.3,
    ),
)  # fmt: skip
COMMON = _conditions("""I10 hypertension, E78.5 hyperlipidemia, J06.9 upper respiratory infection, R51.9 headache,
    N39.0 urinary tract infection, L30.9 dermatitis, R53.83 fatigue, D64.9 anemia, H10.9 conjunctivitis, R42 dizziness,
    E55.9 vitamin D deficiency, B34.9 viral infection, H66.90 otitis media, R21 rash,
    S93.409A ankle sprain, R11.0 nausea""")
COMMON_DRUGS = ("acetaminophen", "ibuprofen", "amoxicillin", "atorvastatin", "amlodipine", "cetirizine")
GRAVE_SIGNS = ("septic shock", "delirium", "acute kidney failure", "cardiogenic shock")
"""Written in admission notes, affirmed or negated, and never coded."""
TESTS = {
    "eosinophils": (0.2, "10*9/L"),
    "bnp": (80, "pg/mL"),
    "alt": (25, "U/L"),
    "glucose": (100, "mg/dL"),
    "tsh": (2, "mIU/L"),
    "crp": (4, "mg/L"),
    "lactate": (1.3, "mmol/L"),
}
COUGH_CODES = ("R05", "R05.9")
COUGH_DRUG, ACE_INHIBITOR = "benzonatate", "lisinopril"
