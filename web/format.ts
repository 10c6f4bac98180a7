import { STAGE, type Stage } from '../src/core/stages.js';

const precise = new Intl.NumberFormat('en', { maximumSignificantDigits: 5 });
const compact = new Intl.NumberFormat('en', { maximumSignificantDigits: 3, notation: 'compact' });
const scientific = new Intl.NumberFormat('en', { maximumSignificantDigits: 5, notation: 'scientific' });
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

export const NONE = '–';

export function figure(value: number | null | undefined): string {
  if (value == null) return NONE;
  const size = Math.abs(value);
  return (size >= 1e12 || (size > 0 && size < 1e-6) ? scientific : precise).format(value);
}

export const range = (interval: readonly number[] | null | undefined): string =>
  interval?.map(figure).join(' to ') ?? NONE;
export const short = (value: number): string => compact.format(value);
export const dateTime = (iso: string): string => dates.format(new Date(iso));
/** For a CSS length. */
export const percentage = (share: number): string => `${(100 * share).toFixed(2)}%`;

/** Mid-tones, each of which can be seen on both the light and the dark background. */
export const COLOUR = {
  blue: '#3b82e0',
  orange: '#e8822b',
  green: '#27a376',
  purple: '#9b6bdf',
  pink: '#dd62a5',
  gold: '#c2a312',
  cyan: '#22a9c4',
  brown: '#a9795a',
  olive: '#84a633',
  grey: '#8a929e',
  pale: '#aab4c4',
};

export const SERIES_COLOURS = Object.values(COLOUR).slice(0, 8);

const STAGE_COLOURS: Partial<Record<Stage, string>> = {
  [STAGE.env]: COLOUR.green,
  [STAGE.simulator]: COLOUR.green,
  [STAGE.train]: COLOUR.orange,
  [STAGE.publish]: COLOUR.gold,
  [STAGE.reset]: COLOUR.olive,
  [STAGE.pack]: COLOUR.gold,
  [STAGE.request]: COLOUR.cyan,
  [STAGE.queue]: COLOUR.purple,
  [STAGE.forward]: COLOUR.blue,
  [STAGE.sample]: COLOUR.pink,
  [STAGE.output]: COLOUR.orange,
  [STAGE.learner]: COLOUR.orange,
  [STAGE.wait]: COLOUR.brown,
  [STAGE.idle]: COLOUR.pale,
};

/** Whether it is a part of `env.step` that the environment timed itself, rather than a stage. */
export const isPart = (name: string): boolean => name.startsWith(`${STAGE.env}.`);

/** A stage has one colour throughout the page. Parts take that of their stage. */
export const stageColour = (name: string): string =>
  STAGE_COLOURS[isPart(name) ? STAGE.env : (name as Stage)] ?? COLOUR.grey;
