/** The scheduler's page: the cluster at the side, and one job beside it. */
import { useEffect, useState } from 'preact/hooks';
import type { Report } from '../src/analysis/report.js';
import { isOver } from '../src/api/contract.js';
import type { Cluster, JobStatus } from '../src/api/schemas.js';
import { keepToken, readAddress } from './address.js';
import { Empty, State } from './parts.js';
import { usePolled, type Access } from './poll.js';
import { Run } from './run.js';
import { Sidebar } from './sidebar.js';

const ENDED_JOBS = 30;

export function Live() {
  const [{ token, jobId }, setAddress] = useState(readAddress);
  const [refused, setRefused] = useState(false);
  useEffect(() => addEventListener('hashchange', () => setAddress(readAddress())), []);
  const setToken = (next: string | null): void => {
    keepToken(next);
    setRefused(next === null);
    setAddress(readAddress());
  };
  if (token === null) return <TokenForm refused={refused} onToken={setToken} />;
  return <ClusterView access={{ token, onRefused: () => setToken(null) }} jobId={jobId} />;
}

function TokenForm({ refused, onToken }: { refused: boolean; onToken: (token: string) => void }) {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    onToken((event.target as HTMLFormElement).querySelector('input')!.value.trim());
  };
  return (
    <form class="token" onSubmit={submit}>
      <h1>Stepwell</h1>
      <label for="token">The cluster's token</label>
      <div>
        <input id="token" type="password" autocomplete="off" required autofocus />
        <button>Open</button>
      </div>
      {refused && (
        <p class="failure" role="alert">
          The scheduler refused that token.
        </p>
      )}
      <p class="muted">
        It is the scheduler's <code>STEPWELL_TOKEN</code>, or else is in <code>~/.stepwell/token</code> on its machine.
        This tab keeps it until it is closed.
      </p>
    </form>
  );
}

function ClusterView({ access, jobId }: { access: Access; jobId: string | null }) {
  const cluster = usePolled<Cluster>('cluster', access);
  const { value: jobs } = usePolled<JobStatus[]>(`jobs?limit=${ENDED_JOBS}`, access);
  // With no job in the address, the page stays with the first that it showed, whatever is submitted afterwards.
  const [firstId, setFirstId] = useState<string>();
  useEffect(() => setFirstId(firstId ?? jobs?.[0]?.id), [jobs]);
  const id = jobId ?? firstId;
  return (
    <div class="live">
      <Sidebar cluster={cluster.value} jobs={jobs} chosenId={id} />
      <div>
        <Trouble error={cluster.error} />
        {id && <Job key={id} id={id} access={access} quiet={cluster.error !== undefined} />}
        {!id && jobs?.length === 0 && (
          <main>
            <section class="columns-3">
              <Empty>No jobs yet. To submit one:</Empty>
              <pre>{`stepwell submit --scheduler ${location.origin} --env CartPole-v1 --policy random --episodes 1000`}</pre>
            </section>
          </main>
        )}
      </div>
    </div>
  );
}

interface JobProps {
  access: Access;
  /** Set while the scheduler cannot be reached, which is said once for the whole page. */
  quiet: boolean;
}

function Job({ id, ...props }: JobProps & { id: string }) {
  const { value: job, error } = usePolled<JobStatus>(`jobs/${encodeURIComponent(id)}`, props.access);
  return job ? <JobRun job={job} {...props} /> : <Trouble error={props.quiet ? undefined : error} />;
}

/** A job that ends before a worker has accepted it leaves no run folder. */
function NeverRun({ job }: { job: JobStatus }) {
  return (
    <main>
      <header>
        <h1>
          {job.env} <State {...job} />
        </h1>
      </header>
      <section class="columns-3">
        {job.error ? <pre class="error">{job.error.message}</pre> : <Empty>No episode was played.</Empty>}
      </section>
    </main>
  );
}

function JobRun({ job, access, quiet }: JobProps & { job: JobStatus }) {
  const results = usePolled<Report['results']>(`jobs/${job.id}/results`, access, !isOver(job));
  const explanation = usePolled<Report['explanation']>(`jobs/${job.id}/explain`, access, !isOver(job));
  if (results.missing && isOver(job)) return <NeverRun job={job} />;
  return (
    <>
      <Trouble error={quiet ? undefined : (results.error ?? explanation.error)} />
      {results.value && explanation.value && (
        <Run report={{ results: results.value, explanation: explanation.value }} job={job} />
      )}
    </>
  );
}

function Trouble({ error }: { error: string | undefined }) {
  return error ? (
    <p class="trouble" role="alert">
      {error}
    </p>
  ) : null;
}
