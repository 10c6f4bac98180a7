/**
 * Catch, seen as greyscale frames of 240 × 304: move a paddle under ten falling balls.
 *
 *   stepwell run --env examples/frames.ts --policy random --episodes 20
 */
import { randomFrom } from './random.js';

const HEIGHT = 240;
const WIDTH = 304;
const BALL = 8;
const PADDLE_WIDTH = 48;
const PADDLE_TOP = HEIGHT - 8;
const SPEED = 8;

export default ({ balls = 10 }) => {
  // Frames stay uint8 all the way to the inference process. Stepwell copies each one, so this array is reused.
  const frame = new Uint8Array(HEIGHT * WIDTH);
  let random: () => number;
  let ballX: number;
  let ballY: number;
  let paddleX: number;
  let dropped: number;
  let caught: number;

  function drop() {
    ballX = Math.floor(random() * (WIDTH - BALL));
    ballY = 0;
  }

  function paint(left: number, top: number, width: number, height: number, shade: number) {
    for (let y = top; y < top + height; y++) frame.fill(shade, y * WIDTH + left, y * WIDTH + left + width);
  }

  function render() {
    frame.fill(0);
    paint(paddleX, PADDLE_TOP, PADDLE_WIDTH, HEIGHT - PADDLE_TOP, 160);
    paint(ballX, ballY, BALL, BALL, 255);
    return frame;
  }

  return {
    observationSpace: { type: 'box', shape: [HEIGHT, WIDTH], dtype: 'uint8', low: 0, high: 255 },
    // Left, stay, right.
    actionSpace: { type: 'discrete', n: 3 },

    reset({ seed }: { seed: number }) {
      random = randomFrom(seed);
      paddleX = (WIDTH - PADDLE_WIDTH) / 2;
      dropped = caught = 0;
      drop();
      return { observation: render() };
    },

    step(action: number) {
      paddleX = Math.max(0, Math.min(WIDTH - PADDLE_WIDTH, paddleX + (action - 1) * SPEED));
      ballY += SPEED;
      let reward = 0;
      if (ballY >= PADDLE_TOP) {
        reward = ballX + BALL > paddleX && ballX < paddleX + PADDLE_WIDTH ? 1 : -1;
        if (reward > 0) caught++;
        dropped++;
        drop();
      }
      return { observation: render(), reward, terminated: dropped >= balls, truncated: false, info: { caught } };
    },
  };
};
