import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from './support.js';

const GYMNASIUM = /^NormalizeObservation is still updating.*`update_running_mean = False`/;

test('a normaliser of observations that is still updating is named, with the way to freeze it', async (t) => {
  for (const [name, sentence] of [
    ['updating', GYMNASIUM],
    ['frozen_on_the_wrong_wrapper', GYMNASIUM],
    ['vector', GYMNASIUM],
    ['second_member', GYMNASIUM],
    ['in_other_processes', GYMNASIUM],
    ['NormalizeObservation', /stop it from updating `obs_rms`/],
    ['Whiten', /^Whiten .*`training = False`/],
  ]) {
    const { updating } = await open(t, `py:normalisers.py:${name}`);
    assert.equal(updating?.length, 1, name);
    assert.match(updating[0], sentence);
  }
});

test('one that is frozen, or changes only rewards, is not', async (t) => {
  for (const [name, args = {}] of [
    ['frozen'],
    ['frozen_by_hand'],
    ['rewards_only'],
    ['Whiten', { training: false }],
    ['Whiten', { norm_obs: false }],
  ]) {
    assert.equal((await open(t, `py:normalisers.py:${name}`, { args })).updating, undefined, name);
  }
});
