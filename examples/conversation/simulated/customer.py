"""A simulated user, played by any model that has an OpenAI-compatible API. It needs only the standard library.

Usage: customer.py INSTRUCTIONS, with OPENAI_BASE_URL, CUSTOMER_MODEL and, if the server wants one, OPENAI_API_KEY.
"""

import json
import os
import sys
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

END = "[END]"
ROLE = (
    "You are a customer who is chatting with a shop's support agent. Write only the customer's next message, in one"
    f" or two sentences. When you have what you came for, or cannot get it, write only {END}."
)


def setting(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"set {name}")


def complete(messages: list[dict[str, str]]) -> str:
    body = {"model": setting("CUSTOMER_MODEL"), "messages": messages, "stream": False}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', '-')}"}
    request = Request(setting("OPENAI_BASE_URL").rstrip("/") + "/chat/completions", json.dumps(body).encode(), headers)
    try:
        with urlopen(request) as response:
            return json.load(response)["choices"][0]["message"]["content"].strip()
    except HTTPError as error:
        sys.exit(f"the model's server answered with status {error.code}: {error.read().decode(errors='replace')}")
    except URLError as error:
        sys.exit(f"no server answers at OPENAI_BASE_URL: {error.reason}")


def main(instructions: str) -> None:
    # The model plays the customer, so the roles are swapped: the agent's words reach it as a user's.
    talk = [
        {"role": "system", "content": f"{ROLE} {instructions}"},
        {"role": "user", "content": "How can I help you?"},
        {"role": "assistant", "content": os.environ["TRIAL_INPUT"]},
    ]
    for line in sys.stdin:
        talk.append({"role": "user", "content": json.loads(line)["content"]})
        talk.append({"role": "assistant", "content": complete(talk)})
        # A last word such as "Yes, thanks. [END]" still has to reach the agent.
        message, ends, _ = talk[-1]["content"].partition(END)
        if message.strip():
            print(json.dumps({"role": "user", "content": message.strip()}), flush=True)
        if ends:
            return
        if not message:
            sys.exit("the model wrote nothing")


if __name__ == "__main__":
    main(*sys.argv[1:])
