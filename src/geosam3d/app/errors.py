"""Errors that have an HTTP status of their own. Every other `GeoSamError` is answered with 400."""

import geosam3d as gs


class Refusal(gs.GeoSamError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
