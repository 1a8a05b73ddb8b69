"""Wording that changes what an order means, where the kinds of its tokens cannot show it."""

import re

_REPORTS = re.compile(
    r"(?:\b(?:menu|prompt|list|rules?|system|user|game|message|s?he|they|austria|england|france|germany|italy|russia"
    r"|turkey)(?: \w{1,9})? (?:says?|said|writes|wrote|lists|shows|offers|offered|reads|states|gives|asks|asked"
    r"|suggests|suggested|proposes|proposed|wants|tells|told)"
    r"|\b(?:menu|options|(?:your|the) choices|available(?: \w{1,9})?))"
    r"(?: (?:are|is|me|us|that|this|these)){0,2}[ *_]{0,4}:[ *_]{0,4}\Z"
)
# A label that claims what follows as the writer's own, even in quotes.
CLAIMS = re.compile(r"\b(?:orders?|answer|output|moves?|actions?|decision|choice|choose|submit|play|builds?)\b", re.I)
QUOTED = re.compile(r'[ *_]{0,4}["“][^"”]*')

# What may stand between "supports" and a unit that stays. "On", "from" and "against" may not.
BEFORE_ONE_THAT_STAYS = re.compile(r"[\W_]*(?:for|of|in|at|hold(?:s|ing)?|defending|protecting|s|support)[\W_]*", re.I)
# After "supports Munich": words that may send Munich somewhere. Any "to ..." may, unless it is about defence.
GOES_ON = re.compile(
    r"[\s,:(\-–—]{0,6}(?:(?:to|as|so|for|it|its|in|on|the|an?|can|which|that|is|will) ){0,4}"
    r"(?:push|enter|invad|invasion|captur|seiz|advanc|strik|assault|offensive"
    r"|head(?:s|ing)|driv|occup|conquer|tak(?:e|ing)(?! no ))"
    r"|[\s,(]{1,3}(?:(?:as|so|while) it|which|that) (?:(?:is|will|can) )?(?:attack|mov|go|sail|march)"
    r"|\s{1,3}to (?!stay|remain|defend|protect|keep|guard|safeguard|secure|shield|cover|prevent|stop|block|deter"
    r"|avoid|counter|resist|ensure|maintain|retain|strengthen|reinforce|bolster|fortify|solidify"
    r"|help (?:it )?(?:defend|hold)|be )",
    re.IGNORECASE,
)


def reports(label: str, power: str) -> bool:
    """Whether a label or heading introduces another's words, or a list to choose from. `power` is its writer."""
    return bool(_REPORTS.search(label.lower().replace(power.lower(), "i")))
