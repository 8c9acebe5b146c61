"""The fields of Immich's responses that albumd reads."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class ResponseModel(BaseModel):
    """The base class of responses: keys are in camel case, and unknown keys are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class ServerVersion(ResponseModel):
    """The response of /server/version."""

    major: int
    minor: int
    patch: int


class ApiKey(ResponseModel):
    """The response of /api-keys/me."""

    permissions: list[str]


class Resource(ResponseModel):
    """Any object with an id."""

    id: str


class Person(Resource):
    """A cluster of faces. `name` is empty or None until the user names it."""

    name: str | None


class Asset(Resource):
    """A file that Immich has imported."""

    owner_id: str
    original_path: str
    visibility: str
    is_trashed: bool
    is_favorite: bool
    is_edited: bool
    width: int | None
    """None until Immich has extracted the metadata. Before that, stack responses omit the asset."""
    people: tuple[Person, ...] = ()

    @property
    def is_in_timeline(self) -> bool:
        """Whether the asset is fully imported, and neither trashed nor archived."""
        return self.visibility == "timeline" and not self.is_trashed and self.width is not None


class AssetPage(ResponseModel):
    """One page of search results."""

    items: list[Asset]
    next_cursor: str | None


class SearchResult(ResponseModel):
    """The response of /search/metadata."""

    assets: AssetPage


class Stack(Resource):
    """A stack. `assets` omits trashed and locked assets, even the primary."""

    primary_asset_id: str
    assets: list[Resource]


class Album(Resource):
    """An album. `shared` is also true if it has a shared link."""

    album_name: str
    description: str | None
    asset_count: int
    shared: bool


class MembershipResult(Resource):
    """The outcome of adding an asset to an album, or of removing it."""

    success: bool


class Face(ResponseModel):
    """A face box, in pixels of an upright image of `image_width` by `image_height`."""

    person: Person | None
    bounding_box_x1: int
    bounding_box_y1: int
    bounding_box_x2: int
    bounding_box_y2: int
    image_width: int
    image_height: int
