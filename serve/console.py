from fastapi import APIRouter

from hatesift.serve.service import Service


def router(service: Service) -> APIRouter:
    return APIRouter()
