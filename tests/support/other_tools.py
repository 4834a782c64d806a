"""Model-written tasks in the formats of LLM4AD, EoH and OpenEvolve."""

from support.task_files import write

LLM4AD = {
    "template.py": '''
template_program = """
import numpy as np

def rate(size: int, room: np.ndarray, notes: Notes = None) -> np.ndarray:
    return room
"""
task_description = "Put crates on shelves, using few shelves."
''',
    "crates.py": """
from pathlib import Path
import numpy as np

def draw(count):
    low, high = map(int, (Path(__file__).parent / "data" / "range.txt").read_text().split())
    return np.random.RandomState(5).randint(low, high, count)
""",
    "data/range.txt": "10 60",
    "evaluation.py": """
import numpy as np
from llm4ad.base import Evaluation
from llm4ad.task.storage.deep.shelves.template import task_description, template_program
from crates import draw

class Shelves(Evaluation):
    def __init__(self, count=40, timeout_seconds=20, **kwargs):
        super().__init__(template_program, task_description, timeout_seconds=timeout_seconds)
        self.sizes = draw(count)

    def evaluate_program(self, program_str, callable_func):
        room = np.full(len(self.sizes), 100)
        for size in self.sizes:
            fitting = np.flatnonzero(room >= size)
            room[fitting[np.argmax(callable_func(size, room[fitting]))]] -= size
        return -np.sum(room < 100)
""",
    "paras.yaml": "name: Misnamed\ncount: 30\ntimeout_seconds: 7\ncolour: red\n",
}
EOH_NEW = {
    "prob.py": '''
from eoh import BaseProblem

class Guessing(BaseProblem):
    template_program = """
    class Guesser:
        def guess(self, hint):
            return np.sqrt(hint)
    """
    task_description = "Guess a number from a hint."

    def __init__(self, hint=9.0):
        super().__init__(timeout=11)
        self.hint = hint

    def evaluate_program(self, program_str, callable_func):
        return abs(callable_func().guess(self.hint) - 10)
''',
    "runEoH.py": 'from eoh import EoH\nkey = "typed-by-the-user"\nraise SystemExit("was run")\n',
}
EOH_OLD = {
    "prompts.py": """
class GetPrompts:
    def get_task(self): return "Guess a number from a hint."
    def get_func_name(self): return "guess"
    def get_func_inputs(self): return ["hint", "round"]
    def get_func_outputs(self): return ["number"]
    def get_inout_inf(self): return "'hint' is a float."
    def get_other_inf(self): return "Be exact."
""",
    "prob.py": """
import types
from prompts import GetPrompts

class Helper:
    def evaluate(self): pass

class Guessing:
    def __init__(self):
        self.prompts = GetPrompts()
        self.target = float(open("./target.txt").read())

    def evaluate(self, code_string):
        try:
            module = types.ModuleType("guesser")
            exec(code_string, vars(module))
            return abs(module.guess(9.0, 1) - self.target)
        except Exception:
            return None
""",
    "target.txt": "10",
}
INITIAL = """\
import math

# EVOLVE-BLOCK-START
def height(x):
    return x / 10
# EVOLVE-BLOCK-END


def run():
    return height(3)


if __name__ == "__main__":
    print(run())
"""
KEY = "made-up-4f9c2b7d1e"
OPENEVOLVE = {
    "initial_program.py": INITIAL,
    "evaluator.py": """
import importlib.util
from openevolve.evaluation_result import EvaluationResult

def load(path):
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

def evaluate(program_path):
    return EvaluationResult({"combined_score": load(program_path).run()})
""",
    "config.yaml": f"""
max_iterations: 12
checkpoint_interval: 5
prompt:
  system_message: Make the tower tall.
  num_top_programs: 3
llm:
  api_key: {KEY}
  temperature: 0.6
  primary_model: small
  primary_model_weight: 0.8
  secondary_model: large
evaluator:
  timeout: 9
""",
}


def folder_of(parent, files, changes=(), name="shelves"):
    """Returns the path as the command line would give it. A file that is None is left out."""
    for path, text in (files | dict(changes)).items():
        if text is not None:
            write(parent / name, path, text)
    return str(parent / name)
