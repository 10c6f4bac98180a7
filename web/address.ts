/** What the URL's fragment says: `#job=ID`, `#token=TOKEN`, or both joined by `&`. A browser never sends a fragment. */

/** Session storage lasts as long as the tab, and unlike a cookie is not shared with other ports of the host. */
const TOKEN_KEY = 'stepwell-token';

export interface Address {
  token: string | null;
  jobId: string | null;
}

export const jobLink = (id: string): string => `#job=${id}`;

export function keepToken(token: string | null): void {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
}

/** Also takes a token out of the address bar, so that a link that is copied from there does not carry it. */
export function readAddress(): Address {
  // A token in Base64 has plus signs, which are not spaces here.
  const fields = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B'));
  const jobId = fields.get('job');
  if (fields.has('token')) {
    keepToken(fields.get('token') || null);
    history.replaceState(null, '', location.pathname + (jobId ? jobLink(jobId) : ''));
  }
  return { token: sessionStorage.getItem(TOKEN_KEY), jobId };
}
