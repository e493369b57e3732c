"""The parameter server as an actor, with a state of its own or without."""

from monkey.train.process import Process
from monkey.train.servers.learner import Learner
from monkey.train.settings import Plan, Task
from monkey.train.state import Gradient, State


class Server(Process):
    def __init__(self, task: Task, plan: Plan) -> None:
        super().__init__(plan.threads)
        self._learner = Learner(task, plan.seed)

    def load(self, state: State) -> None:
        self._learner.load(state)

    def state(self) -> State:
        return self._learner.state()

    def apply(self, weight: float, whole: bool, *gradients: Gradient) -> State:
        self._learner.apply(gradients, weight)
        return self._learner.state(whole=whole)

    def advance(self, state: State, weight: float, *gradients: Gradient) -> State:
        """Depends on its arguments alone, so a call whose answer was lost can be made again."""
        self.load(state)
        return self.apply(weight, True, *gradients)
