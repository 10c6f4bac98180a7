/** Many environments report success only when there is one, so an episode that lacks such a metric has 0 for it. */

/** In order of preference. */
export const SUCCESS_NAMES = ['is_success', 'success'];

/** Whether a metric is the success of the episode, or of an agent, as in `red.is_success`. */
export function isSuccessMetric(name: string): boolean {
  return SUCCESS_NAMES.includes(name.slice(name.lastIndexOf('.') + 1));
}
