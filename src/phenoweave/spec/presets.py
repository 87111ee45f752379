"""Ready cohort rules, written in the study file's own language."""

from typing import Any

_ACE_INHIBITORS = """
    benazepril captopril enalapril enalaprilat fosinopril lisinopril moexipril perindopril quinapril ramipril
    trandolapril alacepril cilazapril delapril imidapril spirapril temocapril zofenopril
    lotensin lotrel amlobenz capoten capozide vasotec epaned vaseretic lexxel teczem monopril prinivil zestril qbrelis
    prinzide zestoretic univasc uniretic aceon prestalia accupril accuretic quinaretic altace mavik tarka
"""

PRESETS: dict[str, dict[str, Any]] = {
    "chronic-cough": {
        "concepts": {
            "cough": [
                {"system": "icd10cm", "codes": ["R05*"]},
                {"system": "icd9cm", "codes": ["786.2"]},
                {
                    "kind": "medication",
                    "names": ["benzonatate", "tessalon", "zonatuss", "dextromethorphan", "delsym", "dm"],
                    "unless": ["quinidine", "nuedexta", "bupropion", "auvelity"],
                },
                {"kind": "note", "mentions": ["cough", "coughing", "coughed"]},
            ],
            "ace_inhibitor": [{"kind": "medication", "names": _ACE_INHIBITORS.split()}],
        },
        "cohort": {
            "groups": {
                "chronic": {"concept": "cough", "at_least": 3, "within": "120d", "spanning": "56d"},
                "other": {"concept": "cough"},
            },
            "window": "120d",
            "require": [{"age": [18, 85]}, {"without": "ace_inhibitor"}],
            "balance": True,
        },
    }
}
