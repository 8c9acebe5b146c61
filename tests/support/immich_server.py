"""A stateful mock of Immich's API on loopback.

If ALBUMD_IMMICH_OPENAPI names Immich's open-api/immich-openapi-specs.json, every exchange is validated against it.
"""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

API_KEY = "secretTestKey123"
TIMESTAMP = "2024-01-01T12:00:00.000Z"
TIMESTAMPS = {"createdAt": TIMESTAMP, "updatedAt": TIMESTAMP}
USER_ID = str(uuid4())
USER = {
    "id": USER_ID, "name": "Owner", "email": "owner@example.com", "avatarColor": "red", "profileImagePath": None,
    "profileChangedAt": TIMESTAMP,
}  # fmt: skip
# Method and path template to handler name, permission and success status.
ROUTES = {
    ("GET", "/server/version"): ("get_version", None, 200),
    ("GET", "/api-keys/me"): ("get_api_key", None, 200),
    ("GET", "/users/me"): ("get_user", "user.read", 200),
    ("POST", "/search/metadata"): ("search_assets", "asset.read", 200),
    ("PATCH", "/assets"): ("update_assets", "asset.update", 204),
    ("GET", "/faces"): ("list_faces", "face.read", 200),
    ("GET", "/stacks"): ("list_stacks", "stack.read", 200),
    ("POST", "/stacks"): ("create_stack", "stack.create", 201),
    ("PATCH", "/stacks/{id}"): ("update_stack", "stack.update", 200),
    ("DELETE", "/stacks"): ("delete_stacks", "stack.delete", 204),
    ("GET", "/albums"): ("list_albums", "album.read", 200),
    ("POST", "/albums"): ("create_album", "album.create", 201),
    ("DELETE", "/albums/{id}"): ("delete_album", "album.delete", 204),
    ("PUT", "/albums/{id}/assets"): ("add_album_assets", "albumAsset.create", 200),
    ("DELETE", "/albums/{id}/assets"): ("remove_album_assets", "albumAsset.delete", 200),
}
UUID_PATTERN = re.compile(r"[0-9a-f-]{36}")


class MockImmich:
    def __init__(self):
        self.assets, self.assets_by_path, self.stacks, self.stack_ids_by_asset = {}, {}, {}, {}
        self.albums, self.people, self.faces = {}, {}, {}
        self.version, self.permissions, self.max_page_size = (4, 0, 1), ["all"], 1000
        self.requests, self.errors = [], []
        # Called with the method and path. It may return a (status, body, headers) response, or "disconnect" to
        # process the request and then close the connection without a response.
        self.intercept_request = lambda method, path: None

    def __enter__(self):
        self._server = HTTPServer(("127.0.0.1", 0), RequestHandler)
        self._server.immich = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self.errors:
            raise self.errors[0]

    def add_asset(self, path, **fields):
        asset = {
            "id": str(uuid4()), "ownerId": USER_ID, "originalPath": path, "originalFileName": os.path.basename(path),
            "type": "IMAGE", "visibility": "timeline", "checksum": "", "thumbhash": None, "duration": None,
            "width": 640, "height": 480, "hasMetadata": True, **TIMESTAMPS,
            **dict.fromkeys(("fileCreatedAt", "fileModifiedAt", "localDateTime"), TIMESTAMP),
            **dict.fromkeys(("isArchived", "isEdited", "isFavorite", "isOffline", "isTrashed"), False), **fields,
        }  # fmt: skip
        self.assets[asset["id"]] = self.assets_by_path[path] = asset
        return asset

    def add_person(self, name):
        person = {"id": str(uuid4()), "name": name, "birthDate": None, "isHidden": False, "thumbnailPath": None}
        self.people[person["id"]] = person | {"otherPeople": [], "sharedBy": [], "sharedWith": []}
        return self.people[person["id"]]

    def set_face(self, asset, person, box):
        """Give `asset` one face. `box` is (x, y, width, height) as fractions of the image size."""
        x, y, width, height = box
        corners = {"X1": x * 1440, "Y1": y * 1080, "X2": (x + width) * 1440, "Y2": (y + height) * 1080}
        face = {f"boundingBox{name}": round(value) for name, value in corners.items()}
        self.faces[asset["id"]] = [
            {"id": str(uuid4()), "person": person, "imageWidth": 1440, "imageHeight": 1080, **face}
        ]

    def handle_request(self, method, target, api_key, body):
        url = urlsplit(target)
        path, query = url.path.removeprefix("/api"), dict(parse_qsl(url.query))
        handler_name, permission, status = ROUTES[method, UUID_PATTERN.sub("{id}", path)]
        if api_key != API_KEY and path != "/server/version":
            return 401, {"message": "Invalid API key"}, {}
        if permission and not {"all", permission} & set(self.permissions):
            return 403, {"message": f"Missing required permission: {permission}"}, {}
        try:
            response = getattr(self, handler_name)(*UUID_PATTERN.findall(path), **(body or query))
        except KeyError:
            return 400, {"message": f"Not found or no {permission} access"}, {}
        if description_path := os.environ.get("ALBUMD_IMMICH_OPENAPI"):
            from tests.support.immich_openapi import validate_exchange

            validate_exchange(description_path, method, path, query, body, status, response, permission)
        return status, response, {}

    # The handlers' parameters have the names of the API's JSON keys.

    def get_version(self):
        return dict(zip(("major", "minor", "patch"), self.version, strict=True), prerelease=None, featureLevel=1)

    def get_api_key(self):
        return {"id": USER_ID, "name": "albumd", "permissions": self.permissions, **TIMESTAMPS}

    def get_user(self):
        null_keys = "deletedAt", "license", "oauthId", "quotaSizeInBytes", "quotaUsageInBytes", "storageLabel"
        fields = {"clusterGroupId": USER_ID, "isAdmin": False, "shouldChangePassword": False, "status": "active"}
        return USER | TIMESTAMPS | dict.fromkeys(null_keys) | fields

    def search_assets(self, filter, size, cursor="0", withPeople=False, withStacked=True):
        assets = self.assets.values()
        if "originalPath" in filter:
            assets = [self.assets_by_path[path] for path in filter["originalPath"]["in"]]
        if "albumIds" in filter:
            assets = [self.assets[asset_id] for asset_id in self.albums[filter["albumIds"]["any"][0]]["assetIds"]]
        if not withStacked:
            assets = [asset for asset in assets if asset["id"] not in self.stack_ids_by_asset]
        end = int(cursor) + min(size, self.max_page_size)
        items = [
            asset | {"people": [face["person"] for face in self.list_faces(asset["id"]) if withPeople]}
            for asset in islice(assets, int(cursor), end)
            if asset["visibility"] != "locked"
        ]
        next_cursor = str(end) if end < len(assets) else None
        return {"assets": {"count": len(items), "items": items, "nextCursor": next_cursor, "nextPage": None}}

    def update_assets(self, ids, isFavorite):
        for asset in self._get_own_assets(ids):
            asset["isFavorite"] = isFavorite

    def list_faces(self, id):
        return self.faces.get(id, [])

    def list_stacks(self):
        return [self._serialise_stack(stack_id) for stack_id in self.stacks]

    def create_stack(self, assetIds):
        """Absorb each stack whose primary is listed, and take the other assets from their stacks."""
        member_ids = [asset["id"] for asset in self._get_own_assets(assetIds)]
        for asset_id in assetIds:
            if stack_id := self.stack_ids_by_asset.get(asset_id):
                if self.stacks[stack_id][0] == asset_id:
                    member_ids += self.stacks[stack_id]
                    self.delete_stacks([stack_id])
                else:
                    self.stacks[stack_id].remove(asset_id)
        self.stacks[stack_id := str(uuid4())] = list(dict.fromkeys(member_ids))
        self.stack_ids_by_asset |= dict.fromkeys(member_ids, stack_id)
        return self._serialise_stack(stack_id)

    def update_stack(self, stack_id, primaryAssetId):
        self.stacks[stack_id].sort(key=lambda asset_id: asset_id != primaryAssetId)
        return self._serialise_stack(stack_id)

    def delete_stacks(self, ids):
        for stack_id in ids:
            for asset_id in self.stacks.pop(stack_id):
                del self.stack_ids_by_asset[asset_id]

    def list_albums(self, isOwned):
        return [self._serialise_album(album) for album in self.albums.values()]

    def create_album(self, albumName, description=None):
        album = {"id": str(uuid4()), "albumName": albumName, "description": description, "assetIds": []}
        self.albums[album["id"]] = album
        return self._serialise_album(album)

    def delete_album(self, album_id):
        del self.albums[album_id]

    def add_album_assets(self, album_id, ids):
        member_ids = self.albums[album_id]["assetIds"]
        results = [{"id": asset_id, "success": asset_id not in member_ids} for asset_id in ids]
        member_ids += [result["id"] for result in results if result["success"]]
        return results

    def remove_album_assets(self, album_id, ids):
        member_ids = self.albums[album_id]["assetIds"]
        self.albums[album_id]["assetIds"] = [asset_id for asset_id in member_ids if asset_id not in ids]
        return [{"id": asset_id, "success": asset_id in member_ids} for asset_id in ids]

    def _get_own_assets(self, asset_ids):
        assets = [self.assets[asset_id] for asset_id in asset_ids]
        if any(asset["ownerId"] != USER_ID for asset in assets):
            raise KeyError(asset_ids)
        return assets

    def _serialise_stack(self, stack_id):
        assets = [self.assets[asset_id] for asset_id in self.stacks[stack_id]]
        visible_assets = [asset for asset in assets if not asset["isTrashed"] and asset["visibility"] != "locked"]
        return {"id": stack_id, "primaryAssetId": assets[0]["id"], "assets": visible_assets}

    def _serialise_album(self, album):
        return {
            **{key: album[key] for key in ("id", "albumName", "description")}, **TIMESTAMPS,
            "assetCount": len(album["assetIds"]), "albumThumbnailAssetId": None,
            "albumUsers": [{"role": "owner", "user": USER}],
            **dict.fromkeys(("shared", "hasSharedLink", "isActivityEnabled", "isPinned"), False),
        }  # fmt: skip


class RequestHandler(BaseHTTPRequestHandler):
    def handle_method(self):
        immich, path = self.server.immich, urlsplit(self.path).path.removeprefix("/api")
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        immich.requests.append((self.command, path))
        try:
            response = override = immich.intercept_request(self.command, path)
            if override in (None, "disconnect"):
                response = immich.handle_request(self.command, self.path, self.headers["x-api-key"], body)
        except Exception as error:
            immich.errors.append(error)
            raise
        if override == "disconnect":
            return
        status, value, headers = response
        content = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        for name, header_value in {"content-length": len(content), **headers}.items():
            self.send_header(name, header_value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_method

    def log_message(self, *_):
        pass
