"""The stage group of TNM, 9th edition, from the clinical T and the N and M that the user entered."""

from dataclasses import replace

from lungseg.guidelines import tnm
from lungseg.guidelines.entries import NoduleFacts
from lungseg.guidelines.verdict import Verdict, needs, sentence

SYSTEM = "TNM 9 stage"
ORDER = ("0", "IA1", "IA2", "IA3", "IB", "IIA", "IIB", "IIIA", "IIIB", "IIIC", "IVA", "IVB")
_NODES = ("N0", "N1", "N2a", "N2b", "N3")
# For each T, the stage groups without metastasis, in the order of _NODES.
_GROUPS = {
    "T1mi": ("IA1", "IIA", "IIB", "IIIA", "IIIB"),
    "T1a": ("IA1", "IIA", "IIB", "IIIA", "IIIB"),
    "T1b": ("IA2", "IIA", "IIB", "IIIA", "IIIB"),
    "T1c": ("IA3", "IIA", "IIB", "IIIA", "IIIB"),
    "T2a": ("IB", "IIB", "IIIA", "IIIB", "IIIB"),
    "T2b": ("IIA", "IIB", "IIIA", "IIIB", "IIIB"),
    "T3": ("IIB", "IIIA", "IIIA", "IIIB", "IIIC"),
    "T4": ("IIIA", "IIIA", "IIIB", "IIIB", "IIIC"),
}
_METASTATIC = {"M1a": "IVA", "M1b": "IVA", "M1c1": "IVB", "M1c2": "IVB"}


def stage_group(t: str, n: str | None, m: str) -> str | None:
    """Return the stage group of categories such as "T2a", "N1" and "M0", or None if they form none."""
    if t == "Tis":
        return "0" if (n, m) == ("N0", "M0") else None
    return _METASTATIC.get(m) or (n and _GROUPS[t][_NODES.index(n)])


def stage(clinical_t: Verdict, facts: NoduleFacts) -> Verdict:
    """Return the verdict on a tumour. A nodule of its cancer in the other lung makes it at least M1a."""
    if not clinical_t.value:
        return replace(clinical_t, system=SYSTEM)
    t, n, m = tnm.ORDER[int(clinical_t.rank)], facts.n_category, facts.m_category
    is_raised = "M1a" in clinical_t.value and m in (None, "M0")
    m = "M1a" if is_raised else m
    if m is None or (m == "M0" and n is None):
        return needs(SYSTEM, facts.missing("n_category", "m_category"))
    group = stage_group(t, n, m)
    if group is None:
        return needs(SYSTEM, ["n_category", "m_category"], "a carcinoma in situ is N0 M0, so check the type too")
    reason = sentence(
        f"stage {group} by c{t} {n or 'NX'} {m}",
        "M1a by the nodule in the other lung" if is_raised else "",
        "invasion not entered" if facts.invasion is None and m == "M0" else "",
    )
    return Verdict(SYSTEM, group, reason, rank=ORDER.index(group))
