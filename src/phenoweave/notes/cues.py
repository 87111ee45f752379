"""The words that set a mention's context. Lists are separated by bars; plurals need no entry."""

from dataclasses import dataclass
from itertools import product


def _each(*parts: str) -> list[str]:
    """Every phrase made of one choice from each part."""
    choices = [[choice.strip() for choice in part.split("|")] for part in parts]
    return [" ".join(filter(None, words)) for words in product(*choices)]


@dataclass(frozen=True)
class Cues:
    before: list[str]
    """Cues whose scope runs forward to the end of the clause."""
    after: list[str]
    """Cues whose scope runs back over a few words."""
    stops: list[str]
    """Words that end a scope."""
    just_before: tuple[str, ...] = ()
    """Cues that bear only on the next words."""
    just_after: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()
    """Headings that put their whole section in this context."""


_IS = "is | are | was | were | has been | have been | had been"
_FOUND = """seen | noted | identified | present | found | appreciated | observed | detected | evident | visualized |
    demonstrated | elicited | reported | palpable | palpated | heard | apparent | visible | felt | encountered"""
_RELATIVES = _each(
    """mother | father | mom | mum | dad | parent | sister | brother | sibling | son | daughter | wife | husband |
    spouse | partner | aunt | uncle | cousin | niece | nephew | grandmother | grandfather | grandparent | grandson |
    granddaughter | grandchild | roommate | coworker | friend | boyfriend | girlfriend | family member | her child |
    his child | her children | his children"""
)
_CONTRASTS = _each(
    """but | however | although | though | yet | except | apart from | aside from | other than | besides | whereas |
    nevertheless | nonetheless | despite | ; | which | who | because"""
)
_PRESENTING = _each(
    """presents | presented | presenting | complains | complained | complaining | now | currently | today | admitted |
    comes in | came in | here for | here with | continues to"""
)
_CAUSES = [
    *_each("secondary to | due to | related to | to account for | to explain | as a result of"),
    *_each("cause | source | etiology | aetiology | reason | origin | explanation | trigger", "of | for"),
]
_NEW_CLAUSE = [
    *_each(", | and | , and", "| he | she | the patient | patient | there", "has | had | is | was | does | did"),
    *_each(", | and", "reports | states | notes | endorses | admits | shows | showed | reveals | revealed | only"),
    *_each("positive for | admits to | endorses | still | remains | significant for | notable for | consistent with"),
]

CONTEXTS = {
    "negated": Cues(
        before=[
            *_each("no | not | without | w/o | never | neither | nor | none of | nothing to suggest | cannot see"),
            *_each("deny | denied | denying | denial of | negative for | neg for | absence of | free of | lack of"),
            *_each("doesnt | didnt | dont | hasnt | hadnt | havent | isnt | wasnt | arent | werent | no longer"),
            *_each("fails to | failed to", "show | reveal | demonstrate | identify"),
            *_each("ruled out for | ve for | unremarkable for | resolution of | rather than | clear of | ( - )"),
            *_each("no | without | not | denies | denied", "| any | have | have any", "complaint of | complain of"),
            *_each("not", "currently | now | complaining | consistent with | significant for | due to | related to"),
            *_each("no | without | denies | denied | no evidence of", "currently | now"),
        ],
        after=[
            *_each(_IS, "negative | absent | denied | excluded | ruled out | resolved | not there | all negative"),
            *_each(f"| {_IS}", "not | no longer", _FOUND),
            *_each("ruled out | has resolved | have resolved | had resolved | now resolved | has since resolved"),
        ],
        stops=[*_CONTRASTS, *_PRESENTING[:6], *_CAUSES, *_NEW_CLAUSE, "+"],
        just_before=("non", "negative", "absent", "resolved"),
        just_after=(
            *_each(": | - | ? | =", "none | negative | neg | absent | denied | denies . | no . | no , | no ; | nil"),
            *_each("free | negative | absent | resolved | denied"),
        ),
    ),
    "uncertain": Cues(
        before=[
            *_each("possible | possibly | probable | probably | questionable | question of | suspected | suspect"),
            *_each("suspicion | suspicious | concern | concerning | worrisome", "for | of"),
            *_each("rule out | r/o | suggestive of | differential diagnosis | differential includes | presumed"),
            *_each("evaluate | evaluation | assess | work up | workup | screen | screening", "for"),
            *_each("may | might | could", "be | have | represent | reflect | indicate"),
            *_each("cannot | can not | cant | could not | does not | unable to", "exclude | rule out"),
            *_each("whether | whether or not | unclear if | not sure if | not certain if | not clear if | likely"),
        ],
        after=[
            *_each("cannot be | can not be | could not be | not | not been", "| entirely", "excluded | ruled out"),
            *_each(_IS, "possible | suspected | unlikely | likely | questionable | uncertain"),
            *_each("should | must | needs to | to", "be ruled out | be excluded | be considered"),
        ],
        stops=[*_CONTRASTS, *_NEW_CLAUSE, "given"],
        just_after=("unlikely", "suspected"),
    ),
    "historical": Cues(
        before=[
            *_each("history of | hx of | h/o | hx | pmh | status post | s/p | past medical history | past history"),
            *_each("history", "| is | was", "significant for | notable for | includes | positive for | remarkable for"),
            *_each("used to have | previously had | formerly"),
        ],
        after=_each("in the past | as a child | in childhood | years ago | last year"),
        stops=[*_CONTRASTS, *_PRESENTING, *_each("current | new | recent | reports | states | now with | still")],
        just_before=("previous", "prior", "remote", "old", "childhood", "former"),
        sections=tuple(
            _each("past | past medical | past surgical | medical | surgical", "history") + _each("pmh | psh")
        ),
    ),
    "hypothetical": Cues(
        before=[
            *_each("if | unless | in case of | in the event of | as needed for | prn for | to prevent | to avoid"),
            *_each("should", "he | she | you | they | the patient | there | any"),
            *_each("watch | monitor | return | call | look out | come back | prophylaxis | precautions", "for"),
            *_each("risk", "of | for | include | including | such as | were discussed | were explained"),
            *_each("may | might | can | could", "cause | develop | lead to | result in"),
            *_each("not limited to | prevention of | possibility of | side effects include | warned about"),
        ],
        after=[],
        stops=_each("; | because | since | however | who"),
        just_before=("prn", "allergic to", "allergy to"),
        just_after=("prophylaxis", "precautions", "vaccine", "vaccination"),
        sections=("allergies", "return precautions", "risks"),
    ),
    "other_person": Cues(
        before=[*_RELATIVES, *_each("family history | family hx | fhx | fh | sick contact | exposed to someone")],
        after=[*_each("in | of", "| her | his | their | the patients", " | ".join(_RELATIVES)), "in the family"],
        stops=[*_each("; | but | however | patient | pt | now | whereas"), *_each(", | and", "he | she"), *_PRESENTING],
        sections=("family history", "family hx", "fhx", "fh", "family medical history"),
    ),
}

FALSE_CUES = [
    *_each(
        "no | without | not",
        "| significant | interval | further | significant interval",
        "change | increase | decrease",
    ),
    *_each("no | without | not", "improvement | relief | better | worse | response | difficulty"),
    *_each("not", "only | just | necessarily | improved | improving | relieved | controlled | helped | resolved"),
    *_each("not | doesnt | didnt", "help | relieve | improve | stop | resolve | respond"),
    *_each("gram negative | culture negative | triple negative | coagulase negative | node negative | year old"),
    *_each("history of present illness | history of the present illness | history and physical | social history"),
    *_each("hour | day | week | month | recent", "history of | hx of | h/o"),
    *_each("prior to | years old | month old | as soon as possible | if possible | sugar free | free of charge"),
    *_each("per | according to | by | with | accompanied by", "| her | his | the", " | ".join(_RELATIVES)),
    *_each(" | ".join(_RELATIVES), "reports | says | states | said | reported | notes | noticed | brought | called"),
]
"""Phrases that hold a cue and do not act as one."""
FALSE_CUES.remove("no difficulty")

HEADINGS = _each(
    """chief complaint | cc | hpi | history of present illness | social history | medications |
    review of systems | physical exam | physical examination | exam | vital signs | vitals | assessment |
    plan | impression | findings | ros | diagnosis | hospital course | labs | laboratory data | subjective |
    objective | procedure | indication | today"""
)
"""Headings that end any section, even in lower case and in the middle of a line."""
RELATIVES = frozenset(_RELATIVES)
ABBREVIATIONS = frozenset(_each("dr | mr | mrs | ms | vs | e | g | i | approx | st | p | q | b | t | y | h | c"))
CONTINUING = frozenset(_each(", | : | and | or | of | for | no | denies | denied | without | any | the | with | nor"))
"""A line that ends in one of these goes on in the next."""
