import { Readable } from 'node:stream';
import { baseUrl } from '../core/address.js';
import type { OutputKind } from '../core/episodes.js';
import { errorFromData, InputError, messageOf, StepwellError, type ErrorData } from '../core/errors.js';
import { API_VERSION, NotFoundError, VERSION_HEADER, type JobApi, type WorkerApi } from './contract.js';
import type * as schemas from './schemas.js';
import type { TelemetryReport } from './telemetry.js';

const TIMEOUT_MS = 30_000;
/** For the first contact, so that a wrong address is reported within seconds. */
const HELLO_TIMEOUT_MS = 5000;

/** The scheduler gave no answer. It may be restarting. */
export class UnreachableError extends StepwellError {}

type Body = object | Uint8Array | Readable;

/** The one client of the scheduler's HTTP API. */
export class SchedulerClient implements WorkerApi, JobApi {
  readonly url: string;

  constructor(
    url: string,
    private readonly token: string,
  ) {
    this.url = baseUrl(url, '--scheduler', 'http://localhost:7700');
  }

  cluster(): Promise<schemas.Cluster> {
    return this.json('GET', 'cluster', undefined, HELLO_TIMEOUT_MS);
  }

  async hasPolicy(hash: string): Promise<boolean> {
    return (await this.json<{ stored: boolean }>('GET', `policies/${hash}`)).stored;
  }

  putPolicy(hash: string, bundle: Readable): Promise<void> {
    return this.json('PUT', `policies/${hash}/bundle`, bundle, Infinity);
  }

  openPolicy(hash: string): Promise<Readable> {
    return this.#stream(`policies/${hash}/bundle`);
  }

  submit(submission: schemas.Submission): Promise<schemas.JobStatus> {
    return this.json('POST', 'jobs', submission);
  }

  jobs(limit: number): Promise<schemas.JobStatus[]> {
    return this.json('GET', `jobs?limit=${limit}`);
  }

  status(jobId: string, waitMs = 0): Promise<schemas.JobStatus> {
    return this.json('GET', `jobs/${encodeURIComponent(jobId)}?waitMs=${waitMs}`);
  }

  cancel(jobId: string): Promise<schemas.JobStatus> {
    return this.json('POST', `jobs/${encodeURIComponent(jobId)}/cancel`);
  }

  files(jobId: string): Promise<schemas.FileList> {
    return this.json('GET', `jobs/${jobId}/files`);
  }

  openFile(jobId: string, path: string): Promise<Readable> {
    return this.#stream(`jobs/${jobId}/files/${path}`);
  }

  announceServer(beat: schemas.ServerBeat): Promise<void> {
    return this.json('POST', 'servers', beat, HELLO_TIMEOUT_MS);
  }

  heartbeat(beat: schemas.Heartbeat): Promise<schemas.HeartbeatReply> {
    return this.json('POST', 'workers', beat, HELLO_TIMEOUT_MS);
  }

  claim(taskId: string, workerId: string): Promise<schemas.Assignment | null> {
    return this.json('POST', `tasks/${encodeURIComponent(taskId)}/claim`, { workerId });
  }

  reportProbe(taskId: string, report: schemas.ProbeReport): Promise<void> {
    return this.json('POST', `tasks/${taskId}/probe`, report);
  }

  reportTelemetry(jobKey: string, report: TelemetryReport): Promise<void> {
    return this.json('POST', `telemetry/${jobKey}`, report);
  }

  stage(taskId: string, kind: OutputKind, bytes: Uint8Array): Promise<void> {
    return this.json('POST', `tasks/${taskId}/${kind}`, bytes);
  }

  commit(taskId: string, episodes: Uint8Array): Promise<void> {
    return this.json('POST', `tasks/${taskId}/commit`, episodes);
  }

  refuse(taskId: string, error: ErrorData): Promise<void> {
    return this.json('POST', `tasks/${taskId}/refuse`, error);
  }

  async #stream(path: string): Promise<Readable> {
    return Readable.fromWeb((await this.#fetch('GET', path, undefined, Infinity)).body!);
  }

  /** Any request whose reply is JSON, or empty. `path` follows the version. */
  async json<T>(method: string, path: string, body?: Body, timeoutMs = TIMEOUT_MS): Promise<T> {
    const response = await this.#fetch(method, path, body, timeoutMs);
    return (response.status === 204 ? undefined : await response.json().catch(this.#unreachable)) as T;
  }

  async #fetch(method: string, path: string, body: Body | undefined, timeoutMs: number): Promise<Response> {
    const binary = body instanceof Uint8Array || body instanceof Readable;
    const response = await fetch(`${this.url}/v${API_VERSION}/${path}`, {
      method,
      headers: {
        authorization: `Bearer ${this.token}`,
        ...(body && { 'content-type': binary ? 'application/octet-stream' : 'application/json' }),
      },
      body: binary ? body : body && JSON.stringify(body),
      duplex: 'half',
      // Without these two, fetch keeps a copy of a streamed body in case it is redirected.
      redirect: 'error',
      window: null,
      signal: timeoutMs === Infinity ? undefined : AbortSignal.timeout(timeoutMs),
    }).catch(this.#unreachable);

    const version = response.headers.get(VERSION_HEADER);
    if (version === `${API_VERSION}`) {
      if (response.ok) return response;
      const { error } = (await response.json().catch(this.#unreachable)) as { error: ErrorData };
      throw response.status === 404 ? new NotFoundError(error.message) : errorFromData(error);
    }
    await response.body?.cancel();
    // A proxy answers in the place of a scheduler that is down.
    if (version === null && response.status >= 500) this.#unreachable(new Error(`HTTP ${response.status}`));
    throw new InputError(
      version === null
        ? `${this.url} is not a Stepwell scheduler: it answered HTTP ${response.status}. Check the address and port.`
        : `The scheduler at ${this.url} speaks API version ${version}, and this Stepwell version ${API_VERSION}. ` +
            'Install the same version of Stepwell on both.',
    );
  }

  readonly #unreachable = (error: unknown): never => {
    const { cause } = error as { cause?: NodeJS.ErrnoException };
    throw new UnreachableError(
      `No answer from the scheduler at ${this.url} (${cause?.code ?? messageOf(cause ?? error)}). ` +
        'Check the address, or start one with "stepwell serve".',
    );
  };
}
