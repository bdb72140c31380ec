"""The textbook's concept classes. Each counts its concepts, and learns one as a `DecisionList`."""

from rulebound.concepts.classes import ConceptClass
from rulebound.concepts.conjunctions import Boundaries, Conjunctions
from rulebound.concepts.dnf import DNF
from rulebound.concepts.fitting import Fit, fit
from rulebound.concepts.guarantees import Guarantee
from rulebound.concepts.intervals import InitialIntervals
from rulebound.concepts.lists import DecisionLists
from rulebound.concepts.outcomes import NoConsistentHypothesis

__all__ = [
    "DNF",
    "Boundaries",
    "ConceptClass",
    "Conjunctions",
    "DecisionLists",
    "Fit",
    "Guarantee",
    "InitialIntervals",
    "NoConsistentHypothesis",
    "fit",
]
