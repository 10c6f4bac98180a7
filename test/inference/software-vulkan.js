import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';

const DRIVER = process.env.VK_ICD_FILENAMES ?? '/usr/lib/chromium/vk_swiftshader_icd.json';
assert.ok(existsSync(DRIVER), `${DRIVER} is missing. Install chromium and libvulkan1, or set VK_ICD_FILENAMES.`);

/** The environment in which WebGPU runs on SwiftShader, the software driver in Debian's `chromium`. */
export const SOFTWARE_VULKAN = { VK_ICD_FILENAMES: DRIVER };
