/** An NVIDIA card's clock, temperature and throttle reasons, from one `nvidia-smi` that keeps printing them. */
import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Readings } from '../core/timings.js';

const QUERY = 'clocks.sm,temperature.gpu,clocks_throttle_reasons.active';
/** NVML's bits: a software or hardware thermal slowdown; the power cap or the power brake. */
const HEAT = 0x20 | 0x40;
const POWER = 0x04 | 0x80;

export class GpuWatch {
  /** Empty where the tool is missing or fails. */
  readings: Readings = {};
  readonly #stop = new AbortController();

  /** `device` is as a job names it, such as `cuda:1`. */
  constructor(device: string) {
    const index = Number(device.split(':')[1] ?? 0);
    // CUDA counts only the cards that are visible to it, and nvidia-smi counts them all.
    const card = process.env.CUDA_VISIBLE_DEVICES?.split(',')[index]?.trim() || `${index}`;
    const args = [`--query-gpu=${QUERY}`, '--format=csv,noheader,nounits', `--id=${card}`, '--loop-ms=500'];
    // If this process is killed, the tool ends at its next write.
    const child = spawn('nvidia-smi', args, { stdio: ['ignore', 'pipe', 'ignore'], signal: this.#stop.signal });
    const forget = (): void => void (this.readings = {});
    child.on('error', forget).on('close', forget).unref();
    (child.stdout as Socket).unref();
    createInterface(child.stdout).on('line', (line) => (this.readings = parse(line)));
  }

  close(): void {
    this.#stop.abort();
  }
}

/** A value that the card does not offer is printed as `[N/A]`. */
function parse(line: string): Readings {
  const [gpuMhz = NaN, gpuCelsius = NaN, reasons = NaN] = line.split(',').map((text) => Number(text.trim() || NaN));
  const flag = (mask: number): number => (Number.isNaN(reasons) ? NaN : Math.sign(reasons & mask));
  const readings = { gpuMhz, gpuCelsius, gpuHeatLimited: flag(HEAT), gpuPowerLimited: flag(POWER) };
  return Object.fromEntries(Object.entries(readings).filter(([, value]) => Number.isFinite(value)));
}
