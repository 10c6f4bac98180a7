/**
 * Three-a-side car football: six agents, each with 231 observations and 90 actions. The first goal ends the match.
 *
 *   stepwell run --env examples/arena.ts --policy random --episodes 200
 */
import { randomFrom } from './random.js';

const AGENTS = ['blue_0', 'blue_1', 'blue_2', 'red_0', 'red_1', 'red_2'];
/** The pitch runs from -1 to 1 along x, with a goal at each end. */
const HALF_WIDTH = 0.6;
const HALF_GOAL = 0.25;
const REACH = 0.07;
/** Fuel pads lie in a grid, and come back a while after they are taken. */
const PAD_COLUMNS = 8;
const PAD_ROWS = 7;
const PADS = PAD_COLUMNS * PAD_ROWS;
const PAD_STEPS = 50;
const PAD_X = Float64Array.from({ length: PADS }, (_, pad) => ((pad % PAD_COLUMNS) + 0.5) * (2 / PAD_COLUMNS) - 1);
const PAD_Y = Float64Array.from(
  { length: PADS },
  (_, pad) => ((Math.floor(pad / PAD_COLUMNS) + 0.5) * (2 / PAD_ROWS) - 1) * HALF_WIDTH,
);
/** Nine numbers for the ball and for each car, and three for each pad. */
const OBSERVATIONS = 7 * 9 + PADS * 3;

/** Every combination of the four controls: 3 × 5 × 2 × 3. */
const CONTROLS = [-1, 0, 1].flatMap((throttle) =>
  [-1, -0.5, 0, 0.5, 1].flatMap((steer) =>
    [false, true].flatMap((boost) => [0, 0.03, 0.08].map((kick) => ({ throttle, steer, boost, kick }))),
  ),
);

class Body {
  vx = 0;
  vy = 0;
  cos = 1;
  sin = 0;
  fuel = 0;

  constructor(
    public x: number,
    public y: number,
    public heading = 0,
  ) {
    this.turn(0);
  }

  turn(angle: number) {
    this.heading += angle;
    this.cos = Math.cos(this.heading);
    this.sin = Math.sin(this.heading);
  }

  /** Coasts for a step, and bounces off the walls. */
  roll(grip: number) {
    this.x += this.vx *= grip;
    this.y += this.vy *= grip;
    if (Math.abs(this.x) > 1) [this.x, this.vx] = [Math.sign(this.x), -this.vx];
    if (Math.abs(this.y) > HALF_WIDTH) [this.y, this.vy] = [Math.sign(this.y) * HALF_WIDTH, -this.vy];
  }
}

/** 1 for blue, which attacks the goal at x = 1, and -1 for red. */
const sideOf = (agent: number) => (agent < 3 ? 1 : -1);

export default ({ timeLimit = 300 }) => {
  let ball: Body;
  let cars: Body[];
  let steps: number;
  const padReadyAt = new Int32Array(PADS);
  // Stepwell copies observations as soon as they are returned, so the same arrays serve for every step.
  const views = AGENTS.map(() => new Float32Array(OBSERVATIONS));
  const observations = Object.fromEntries(AGENTS.map((name, agent) => [name, views[agent]]));

  /** Returns whether the car touched the ball. */
  function drive(car: Body, { throttle, steer, boost, kick }: (typeof CONTROLS)[number]): boolean {
    const boosting = boost && car.fuel > 0;
    if (boosting) car.fuel = Math.max(0, car.fuel - 0.05);
    const push = 0.003 * throttle + (boosting ? 0.005 : 0);
    car.turn(0.3 * steer);
    car.vx += push * car.cos;
    car.vy += push * car.sin;
    car.roll(0.88);

    const column = Math.min(PAD_COLUMNS - 1, Math.floor(((car.x + 1) / 2) * PAD_COLUMNS));
    const row = Math.min(PAD_ROWS - 1, Math.floor(((car.y / HALF_WIDTH + 1) / 2) * PAD_ROWS));
    const pad = row * PAD_COLUMNS + column;
    if (padReadyAt[pad] <= steps && (PAD_X[pad] - car.x) ** 2 + (PAD_Y[pad] - car.y) ** 2 < REACH ** 2) {
      padReadyAt[pad] = steps + PAD_STEPS;
      car.fuel = Math.min(1, car.fuel + 0.25);
    }

    if ((ball.x - car.x) ** 2 + (ball.y - car.y) ** 2 > REACH ** 2) return false;
    ball.vx = 1.5 * car.vx + kick * car.cos;
    ball.vy = 1.5 * car.vy + kick * car.sin;
    return true;
  }

  /** Red sees the pitch turned half round, and its own team first, so that one policy can play on either side. */
  function observe(agent: number) {
    const view = views[agent];
    const side = sideOf(agent);
    const { x, y, cos, sin } = cars[agent];
    const team = agent - (agent % 3);
    let at = 0;
    for (let i = 0; i < 7; i++) {
      const body = i === 6 ? ball : cars[(i < 3 ? team : 3 - team) + ((agent + i) % 3)];
      view[at++] = side * body.x;
      view[at++] = side * body.y;
      view[at++] = (body.x - x) * cos + (body.y - y) * sin;
      view[at++] = (body.y - y) * cos - (body.x - x) * sin;
      view[at++] = 10 * side * body.vx;
      view[at++] = 10 * side * body.vy;
      view[at++] = body === ball ? 0 : side * body.cos;
      view[at++] = body === ball ? 0 : side * body.sin;
      view[at++] = body.fuel;
    }
    for (let i = 0; i < PADS; i++) {
      const pad = side > 0 ? i : PADS - 1 - i;
      view[at++] = (PAD_X[pad] - x) * cos + (PAD_Y[pad] - y) * sin;
      view[at++] = (PAD_Y[pad] - y) * cos - (PAD_X[pad] - x) * sin;
      view[at++] = padReadyAt[pad] <= steps ? 1 : 0;
    }
  }

  return {
    possibleAgents: AGENTS,
    observationSpace: { type: 'box', shape: [OBSERVATIONS], dtype: 'float32' },
    actionSpace: { type: 'discrete', n: CONTROLS.length },

    reset({ seed }: { seed: number }) {
      const random = randomFrom(seed);
      ball = new Body(0, (random() - 0.5) * HALF_WIDTH);
      cars = AGENTS.map((_, agent) => {
        const side = sideOf(agent);
        return new Body(-side * (0.15 + 0.5 * random()), (random() - 0.5) * HALF_WIDTH, side > 0 ? 0 : Math.PI);
      });
      steps = 0;
      padReadyAt.fill(0);
      for (let agent = 0; agent < 6; agent++) observe(agent);
      return { observations };
    },

    step(actions: Record<string, number>) {
      const rewards: Record<string, number> = {};
      const terminations: Record<string, boolean> = {};
      const truncations: Record<string, boolean> = {};
      steps++;
      for (let turn = 0; turn < 6; turn++) {
        // Cars take turns at going last, since the last touch decides where the ball goes.
        const agent = (turn + steps) % 6;
        rewards[AGENTS[agent]] = drive(cars[agent], CONTROLS[actions[AGENTS[agent]]]) ? 0.01 : 0;
      }
      ball.roll(0.98);
      const goal = Math.abs(ball.x) === 1 && Math.abs(ball.y) < HALF_GOAL ? ball.x : 0;

      for (let agent = 0; agent < 6; agent++) {
        observe(agent);
        rewards[AGENTS[agent]] += goal * sideOf(agent);
        terminations[AGENTS[agent]] = goal !== 0;
        truncations[AGENTS[agent]] = steps >= timeLimit;
      }
      return { observations, rewards, terminations, truncations, infos: { blueWon: goal > 0, redWon: goal < 0 } };
    },
  };
};
