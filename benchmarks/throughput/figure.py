from dataclasses import dataclass


@dataclass
class Figure:
    name: str
    value: float
    details: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def holds(self):
        return (self.at_least or 0) <= self.value <= (self.at_most or self.value)

    def __str__(self):
        bound = f"at most {self.at_most:g}" if self.at_most else self.at_least and f"at least {self.at_least:g}"
        verdict = f" ({bound}: {'holds' if self.holds else 'MISSED'})" if bound else ""
        return f"{self.name}: {self.value:.3g}{verdict}\n    {self.details}"
