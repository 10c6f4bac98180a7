import { test } from 'node:test';
import { passes } from '../streams/learner.js';

test("after every publish of a PyTorch module the stream's outputs are the module's, or it is refused", () =>
  passes('test/heavy/learner/modules.py'));
