"""Between seats and models: chats as token ids, and a queue in front of each model's endpoints."""

import logging

# As a library it prints nothing. The commands add a handler of their own.
logging.getLogger(__name__).addHandler(logging.NullHandler())
