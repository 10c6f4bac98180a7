import type { Command } from 'commander';
import { InputError, StepwellError } from '../core/errors.js';
import { say } from './output.js';

export function addFetchCudaCommand(program: Command): void {
  program
    .command('fetch-cuda')
    .description("download ONNX Runtime's CUDA and TensorRT providers, for --device cuda and tensorrt")
    .action(fetchCuda);
}

async function fetchCuda(): Promise<void> {
  if (process.platform !== 'linux' || process.arch !== 'x64') {
    throw new InputError(
      `ONNX Runtime for Node has CUDA only on Linux on x64, and this is ${process.platform} on ${process.arch}. ` +
        'Use --device webgpu.',
    );
  }
  const [{ missingForProvider, runtimeDir }, { Child }] = await Promise.all([
    import('../inference/devices.js'),
    import('../processes/child.js'),
  ]);
  say(`Downloading from NuGet into ${runtimeDir()}`);
  // The package's own installer knows which build matches it. Given a build's name, it does nothing under npx.
  const { code, cause, tail } = await new Child(process.execPath, ['script/install.js'], {
    cwd: runtimeDir(),
    env: { ONNXRUNTIME_NODE_INSTALL: 'true' },
    onOutput: () => undefined,
  }).exited;
  if (code !== 0) {
    const reason = /^\w*Error\b.*/m.exec(tail)?.[0] ?? `the installer ${cause}`;
    throw new StepwellError(
      `The CUDA provider could not be fetched (${reason}). It needs to write to that folder and to reach ` +
        'api.nuget.org; behind a proxy, set GLOBAL_AGENT_HTTPS_PROXY.',
    );
  }
  say(`The providers are installed. ${missingForProvider('cuda') ?? 'Try --device cuda.'}`);
}
