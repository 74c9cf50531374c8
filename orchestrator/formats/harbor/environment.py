"""An [environment] table and the folder that defines its image."""

from orchestrator.errors import BadInput
from orchestrator.formats.harbor.config import EnvironmentTable, HealthcheckTable
from orchestrator.formats.task_folder import TaskFolder
from orchestrator.spec.task import (
    Environment,
    Healthcheck,
    ImageSource,
    McpServer,
    Network,
    Resources,
    Upload,
)

DOCKERFILE = "Dockerfile"
COMPOSE_FILE = "docker-compose.yaml"


def read_environment(
    table: EnvironmentTable, folder: TaskFolder, context: str, docker_image: str | None
) -> Environment:
    compose = f"{context}/{COMPOSE_FILE}" if f"{context}/{COMPOSE_FILE}" in folder.files else None
    if compose:
        raise BadInput(f"{folder.path}/{compose}: Compose files are not supported.")
    defined = defines_image(folder, context)
    if not (docker_image or defined):
        raise BadInput(
            f"{folder.path} has no image. Add {context}/{DOCKERFILE} or {context}/{COMPOSE_FILE}, "
            "or set environment.docker_image in task.toml."
        )
    only_files = not defined and context in folder.folders
    return Environment(
        image=ImageSource(
            reference=docker_image or None,
            context=None if docker_image else context,
            build_timeout=table.build_timeout_sec,
        ),
        compose=compose,
        workdir=table.workdir,
        env=table.env,
        resources=Resources(
            cpus=table.cpus or None,
            memory_mb=table.memory_mb or table.memory or None,
            storage_mb=table.storage_mb or table.storage or None,
            gpus=table.gpus,
            gpu_types=table.gpu_types,
        ),
        network=table.network or Network(mode="public" if table.allow_internet else "none"),
        uploads=(Upload(source=context),) if only_files else (),
        healthcheck=read_healthcheck(table.healthcheck),
        mcp_servers=tuple(
            {
                server.name: McpServer(
                    **server.model_dump(exclude={"transport"}),
                    transport="streamable-http" if server.transport == "http" else server.transport,
                )
                for server in table.mcp_servers
            }.values()
        ),
        skills_dir=table.skills_dir,
    )


def defines_image(folder: TaskFolder, context: str) -> bool:
    return f"{context}/{DOCKERFILE}" in folder.files or f"{context}/{COMPOSE_FILE}" in folder.files


def read_healthcheck(table: HealthcheckTable | None) -> Healthcheck | None:
    if table is None:
        return None
    return Healthcheck(**{key.removesuffix("_sec"): value for key, value in table})
