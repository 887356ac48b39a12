from tests.board.conftest import agents, board, project, world
from tests.support import WINDOWS

__all__ = ["agents", "board", "project", "world"]

collect_ignore_glob = ["*"] if WINDOWS else []  # Much of the advice is the board's and the lane's.
