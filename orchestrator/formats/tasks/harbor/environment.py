"""An [environment] table and the folder that defines its image."""

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.task_folder import TaskFolder
from sweepyard.orchestrator.formats.tasks.harbor.config import EnvironmentTable, HealthcheckTable
from sweepyard.orchestrator.spec.task import (
    MAIN,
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
    defined = defines_image(folder, context)
    if not (docker_image or defined):
        raise BadInput(
            f"{folder.path} has no image. Add {context}/{DOCKERFILE} or {context}/{COMPOSE_FILE}, "
            "or set environment.docker_image in task.toml."
        )
    only_files = not defined and context in folder.folders
    built = ImageSource(context=context, build_timeout=table.build_timeout_sec)
    named = ImageSource(
        reference=docker_image,
        build_timeout=built.build_timeout,
        buildable=built if f"{context}/{DOCKERFILE}" in folder.files else None,
    )
    environment = Environment(
        image=named if docker_image else built,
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
    return _composed(environment, folder, context) if compose else environment


def _composed(environment: Environment, folder: TaskFolder, context: str) -> Environment:
    """With what the compose file says of `main`, as far as planning needs it."""
    from sweepyard.orchestrator.formats.compose.project import read_project  # Few tasks need it.

    project = read_project(folder.path, environment, {})
    main, image = project.services[MAIN], environment.image
    has_dockerfile = f"{context}/{DOCKERFILE}" in folder.files
    # As in Harbor, `image` only names the result where there is something to build.
    if main.image and (main.image.context or image.reference or not has_dockerfile):
        both = image.reference and main.image.context
        image = image.model_copy(update={"buildable": main.image}) if both else main.image
    elif not (image.reference or has_dockerfile):
        raise BadInput(
            f"{folder.path / context / COMPOSE_FILE}: services.main has no image. "
            f"Give it `image` or `build`, or add {context}/{DOCKERFILE}."
        )
    sides = {name: service for name, service in project.services.items() if name != MAIN}
    limits = main.resources.model_dump(exclude_defaults=True)
    limits["side_memory_mb"] = sum(each.resources.memory_mb or 0 for each in sides.values())
    return environment.model_copy(
        update={
            "image": image,
            "resources": environment.resources.model_copy(update=limits),
            "compose_variables": tuple(sorted(project.unset)),
            "compose_privileges": project.privileges,
            "side_services": tuple(sides),
        }
    )


def defines_image(folder: TaskFolder, context: str) -> bool:
    return f"{context}/{DOCKERFILE}" in folder.files or f"{context}/{COMPOSE_FILE}" in folder.files


def read_healthcheck(table: HealthcheckTable | None) -> Healthcheck | None:
    if table is None:
        return None
    return Healthcheck(**{key.removesuffix("_sec"): value for key, value in table})
