"""A user's whole script against a running server: submit.py URL ENV MODEL EPISODES"""

import json
import sys

import stepwell

url, env, model, episodes = sys.argv[1:]
with stepwell.Client(url) as client:
    summary = client.submit(env, model, episodes=int(episodes)).wait()
print(json.dumps({"steps": summary["steps"], "meanReturn": summary["policies"][0]["meanReturn"]}))
