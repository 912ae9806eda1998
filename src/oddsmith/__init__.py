"""Fast classical probabilistic models for real, messy files, with probabilities you can trust.

The public names are those in `__all__` here and in the public modules. Whatever starts with an underscore is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from oddsmith._base.display import write_html_with as _write_html_with
from oddsmith._base.errors import DataError, LimitError, ModelFileError, OddsmithError, OddsmithWarning, OptionError

if _TYPE_CHECKING:
    from oddsmith import conjugate, families, information, plot, scoring
    from oddsmith._export.formats import export
    from oddsmith._io.archive.checkpoints import checkpoint
    from oddsmith._io.archive.model_file import load, save
    from oddsmith._io.sequences.corpora import read_tagged
    from oddsmith._io.tables.typed import read
    from oddsmith._models.blend.model import BestClassifier
    from oddsmith._models.chain.analysis import Absorption, CommunicatingClass
    from oddsmith._models.chain.model import MarkovChain
    from oddsmith._models.chain.reach import StateTimes
    from oddsmith._models.classification.evidence import Evidence
    from oddsmith._models.classification.metrics import Difference
    from oddsmith._models.crf.model import CRF
    from oddsmith._models.decisions.model import DecisionRule
    from oddsmith._models.estimator import NotFittedError
    from oddsmith._models.hmm.forecasting import Forecast
    from oddsmith._models.hmm.model import HMM
    from oddsmith._models.hmm.tracker import Tracker
    from oddsmith._models.joint.inference import IndependenceTest
    from oddsmith._models.joint.model import BayesRule, JointTable
    from oddsmith._models.kmeans.model import KMeans
    from oddsmith._models.latent.intervals import ParameterInterval
    from oddsmith._models.latent.profiles import Profile, Trait
    from oddsmith._models.latent.stability import Stability
    from oddsmith._models.logistic.model import Coefficient, LogisticRegression
    from oddsmith._models.merge import merge
    from oddsmith._models.mixture.model import Mixture
    from oddsmith._models.naive_bayes.model import NaiveBayes
    from oddsmith._models.naive_bayes.state import Parameter
    from oddsmith._models.network.model import BayesianNetwork
    from oddsmith._models.network.sampling import Approximation
    from oddsmith._models.tagging.hmm_tagger import HMMTagger
    from oddsmith._models.tagging.tagger import Span
    from oddsmith._present.drift import Drift, drift
    from oddsmith._present.estimate import Estimate, estimate
    from oddsmith._present.evaluate import Evaluation, evaluate
    from oddsmith._present.graphs.drawing import draw
    from oddsmith._present.report import Report, report
    from oddsmith._selection.audit import audit
    from oddsmith._selection.comparison import compare
    from oddsmith._selection.criteria import Criteria
    from oddsmith._selection.ranking import Comparison, ModelScores
    from oddsmith.scoring._explanation import Explanation, Share

__version__ = "0.2.0"

__all__ = [
    "CRF",
    "HMM",
    "Absorption",
    "Approximation",
    "BayesRule",
    "BayesianNetwork",
    "BestClassifier",
    "Coefficient",
    "CommunicatingClass",
    "Comparison",
    "Criteria",
    "DataError",
    "DecisionRule",
    "Difference",
    "Drift",
    "Estimate",
    "Evaluation",
    "Evidence",
    "Explanation",
    "Forecast",
    "HMMTagger",
    "IndependenceTest",
    "JointTable",
    "KMeans",
    "LimitError",
    "LogisticRegression",
    "MarkovChain",
    "Mixture",
    "ModelFileError",
    "ModelScores",
    "NaiveBayes",
    "NotFittedError",
    "OddsmithError",
    "OddsmithWarning",
    "OptionError",
    "Parameter",
    "ParameterInterval",
    "Profile",
    "Report",
    "Share",
    "Span",
    "Stability",
    "StateTimes",
    "Tracker",
    "Trait",
    "audit",
    "checkpoint",
    "compare",
    "conjugate",
    "draw",
    "drift",
    "estimate",
    "evaluate",
    "export",
    "families",
    "information",
    "load",
    "merge",
    "plot",
    "read",
    "read_tagged",
    "report",
    "save",
    "scoring",
]

# Names are imported on first use, so that the command line's help need not wait for NumPy.
_MODULES = ("conjugate", "families", "information", "plot", "scoring")
_HOMES = {
    "Absorption": "_models.chain.analysis",
    "Approximation": "_models.network.sampling",
    "BayesRule": "_models.joint.model",
    "BayesianNetwork": "_models.network.model",
    "BestClassifier": "_models.blend.model",
    "CRF": "_models.crf.model",
    "Coefficient": "_models.logistic.model",
    "CommunicatingClass": "_models.chain.analysis",
    "Comparison": "_selection.ranking",
    "Criteria": "_selection.criteria",
    "DecisionRule": "_models.decisions.model",
    "Difference": "_models.classification.metrics",
    "Estimate": "_present.estimate",
    "Drift": "_present.drift",
    "Evaluation": "_present.evaluate",
    "Evidence": "_models.classification.evidence",
    "Explanation": "scoring._explanation",
    "Forecast": "_models.hmm.forecasting",
    "HMM": "_models.hmm.model",
    "HMMTagger": "_models.tagging.hmm_tagger",
    "IndependenceTest": "_models.joint.inference",
    "JointTable": "_models.joint.model",
    "KMeans": "_models.kmeans.model",
    "LogisticRegression": "_models.logistic.model",
    "MarkovChain": "_models.chain.model",
    "StateTimes": "_models.chain.reach",
    "Mixture": "_models.mixture.model",
    "ModelScores": "_selection.ranking",
    "NaiveBayes": "_models.naive_bayes.model",
    "NotFittedError": "_models.estimator",
    "Parameter": "_models.naive_bayes.state",
    "ParameterInterval": "_models.latent.intervals",
    "Profile": "_models.latent.profiles",
    "Stability": "_models.latent.stability",
    "Report": "_present.report",
    "Share": "scoring._explanation",
    "Span": "_models.tagging.tagger",
    "Tracker": "_models.hmm.tracker",
    "Trait": "_models.latent.profiles",
    "audit": "_selection.audit",
    "checkpoint": "_io.archive.checkpoints",
    "compare": "_selection.comparison",
    "draw": "_present.graphs.drawing",
    "estimate": "_present.estimate",
    "drift": "_present.drift",
    "evaluate": "_present.evaluate",
    "export": "_export.formats",
    "load": "_io.archive.model_file",
    "merge": "_models.merge",
    "report": "_present.report",
    "read": "_io.tables.typed",
    "read_tagged": "_io.sequences.corpora",
    "save": "_io.archive.model_file",
}

# Models lie below the layer that writes HTML, so it is handed to them here, and imported when a notebook first asks.
_write_html_with(lambda subject: _import_module("oddsmith._present.report").summary_html(subject))

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return _import_module(f"oddsmith.{name}")
        if name in _HOMES:
            return getattr(_import_module(f"oddsmith.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
