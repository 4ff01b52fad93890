"""What a channel token looks like. Its fixed prefix lets any caller's token be found wherever it appears."""

import re

TOKEN_PREFIX = "wdt1"
TOKEN = re.compile(TOKEN_PREFIX + "[a-z2-7]{16,}")
