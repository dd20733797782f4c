"""Everything that a seeded random player is shown. Run as a module, it prints that for the scenarios named."""

import json
import random
import sys

from benchmarks.alfworld.environment import Household
from benchmarks.alfworld.generated import generate_game
from benchmarks.game2048.environment import Game2048
from benchmarks.millionaire.environment import SCENARIO as MILLIONAIRE
from benchmarks.millionaire.environment import Millionaire
from benchmarks.millionaire.questions import read_bank
from benchmarks.ticket_router.environment import SCENARIO as TICKET_ROUTER
from benchmarks.ticket_router.environment import TicketRouter, load

MAX_STEPS = 30
ENVIRONMENTS = {
    "game2048": Game2048,
    "millionaire": lambda seed: Millionaire(read_bank(MILLIONAIRE.data), seed),
    "ticket_router": lambda seed: TicketRouter(load(TICKET_ROUTER.data, TICKET_ROUTER.settings), seed),
    "alfworld": lambda seed: Household(generate_game(seed)),
}


def transcript(scenario, seed):
    environment, player = ENVIRONMENTS[scenario](seed), random.Random(0)
    shown = []
    while len(shown) < MAX_STEPS and (view := environment.observe()).options:
        shown.append([view.state, view.options, view.score])
        environment.act(player.choice(list(view.options)))
    return json.dumps(shown)


if __name__ == "__main__":
    print(json.dumps([transcript(*episode) for episode in json.loads(sys.argv[1])]))
