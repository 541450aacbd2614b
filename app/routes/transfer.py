from app.access import guarded_router

router = guarded_router("models")
