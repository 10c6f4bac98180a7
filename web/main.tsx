/** One page in two forms: a report, which holds its data, and the scheduler's live view, which asks for it. */
import 'uplot/dist/uPlot.min.css';
import './style.css';
import { render } from 'preact';
import type { Report } from '../src/analysis/report.js';
import { Live } from './live.js';
import { Run } from './run.js';

const report = JSON.parse(document.getElementById('report')!.textContent) as Report | null;
render(report ? <Run report={report} /> : <Live />, document.getElementById('page')!);
