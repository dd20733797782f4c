"""What the apps ask, and what the server answers."""

MODEL = "gpt-4o-mini"
CLAUDE = "claude-haiku-4-5"
GEMINI = "gemini-2.5-flash"
TICKETS = [
    ("Ann Lee", "Monday, 3 May 2027", "I was charged twice", "billing"),
    ("José de la Cruz", "Tuesday, 4 May 2027", "The app won't start", "tech"),
    ("Wu", "2027-05-05", "Where is my invoice?", "Billing."),
    ("Dr. O'Brien", "2027-05-06T09:30:00Z", "It crashes at the café", "tech"),
]
URGENT = {"type": "object", "properties": {"urgent": {"type": "boolean"}}, "required": ["urgent"]}
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOL = {"name": "find_order", "description": "Look an order up.", "parameters": ORDER}
ANSWERS = {text: label for *_, text, label in TICKETS} | {"Help!": '{"urgent": true}', "shipped": "It has shipped."}

# The system prompt and the user's text of the three tasks that every framework is given.
ROUTE = ("Route the ticket to billing or tech.", "I was charged twice")
JUDGE = ("Is it urgent?", "Help!")
SHOP = ("You run a shop.", "Where is order A1")
